"""Tables and measures that the tests of BayesClassifier share."""

from functools import cache

import pandas as pd
from sklearn.datasets import make_moons

from posteriori import BayesClassifier
from tests.support import gaussians, log_loss

NEW, TRUTH = gaussians(4000, 10**6)
MOONS, HALVES = make_moons(6000, noise=0.25, random_state=0)


@cache
def clean_loss(n_rows, seed):
    return log_loss(BayesClassifier().fit(*gaussians(n_rows, seed)), NEW, TRUTH)


def beside(X, column):
    return pd.DataFrame(X).add_prefix("x").assign(extra=column)


def chance_of_second(model, X):
    return model.predict_proba(X)[:, 1]
