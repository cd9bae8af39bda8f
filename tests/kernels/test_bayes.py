import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from posteriori.kernels.bayes import log_posteriors, most_probable, posteriors
from tests.kernels.support import SHAPES, close, output


def plain_joint(scores, log_priors):
    joint = scores.T + log_priors
    return np.where(np.isinf(joint).all(axis=1, keepdims=True), log_priors, joint)


def plain_posteriors(scores, log_priors):
    return softmax(plain_joint(scores, log_priors), axis=1)


def plain_log_posteriors(scores, log_priors):
    return log_softmax(plain_joint(scores, log_priors), axis=1)


def plain_most_probable(scores, log_priors):
    return plain_joint(scores, log_priors).argmax(axis=1)


def cases(random):
    """With ties, impossible classes, impossible rows and a class without rows."""
    for n_classes, n_rows in SHAPES:
        scores = random.normal(size=(n_classes, n_rows)) * random.choice([1, 30, 1000], n_rows)
        scores[random.random(scores.shape) < 0.2] = -np.inf
        scores[:, 1::5], scores[:, 2::7] = 3.0, -np.inf
        log_priors = np.log(random.choice([0.1, 0.3], n_classes))
        log_priors[2:3] = -np.inf
        yield scores, log_priors


@pytest.mark.parametrize(
    ("kernel", "plain"), [(posteriors, plain_posteriors), (log_posteriors, plain_log_posteriors)]
)
def test_posteriors(kernel, plain, random):
    for scores, log_priors in cases(random):
        with output(*scores.T.shape) as out:
            kernel(scores, log_priors, out)
        close(out, plain(scores, log_priors))


def test_the_winners_tiny_logarithm_is_exact():
    log_posteriors(np.array([[0.0], [-100.0]]), np.zeros(2), out := np.empty((1, 2)))
    assert out[0, 0] == pytest.approx(-np.exp(-100), rel=1e-14, abs=0)


def test_most_probable(random):
    for scores, log_priors in cases(random):
        with output(scores.shape[1], dtype=np.int64) as out:
            most_probable(scores, log_priors, out)
        close(out, plain_most_probable(scores, log_priors))
