import numpy as np
import pytest

from posteriori.kernels.cholesky import whiten, whitening
from tests.kernels.support import SIZES, close, covariances, output


def plain_whiten(matrices):
    inflations = np.einsum("gii,gii->g", np.linalg.inv(matrices), matrices)
    return np.linalg.inv(np.linalg.cholesky(matrices)), inflations


def test_whiten(random):
    for width in SIZES:
        matrices = covariances(random, 3, width)
        with output(3, width, width) as whiteners, output(3) as inflations:
            whiten(matrices, whiteners, inflations)
        for actual, expected in zip((whiteners, inflations), plain_whiten(matrices), strict=True):
            close(actual, expected)


@pytest.mark.parametrize("entry", [0.0, -1.0, np.nan])
def test_a_matrix_without_a_factor_spoils_only_its_own_result(entry, random):
    matrices, inflations = covariances(random, 2, 9), np.empty(2)
    matrices[0, 4, 4] = entry
    whiten(matrices, np.empty_like(matrices), inflations)
    assert not np.isfinite(inflations[0])
    close(inflations[1:], plain_whiten(matrices[1:])[1])


@pytest.mark.parametrize("width", [5, 140, 1030], ids=["one call", "threads", "LAPACK"])
def test_whitening_is_the_same_by_every_route(width, random):
    matrices = covariances(random, 3, width)
    matrices[0, 4, 4] = -1.0
    whiteners, inflations = whitening(matrices)
    assert not np.isfinite(inflations[0])
    for actual, expected in zip((whiteners, inflations), plain_whiten(matrices[1:]), strict=True):
        close(actual[1:], expected)
