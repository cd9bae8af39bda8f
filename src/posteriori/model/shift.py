"""Estimating new class shares from unlabelled rows."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from posteriori.kernels.bayes import posteriors
from posteriori.model import prediction
from posteriori.model.model import Model
from posteriori.model.rule import DecisionRule
from posteriori.tables.batch import Array, Batch

_MAX_LIKELIHOODS = 2**23  # Held at once: 64 MB.
_MOST_ROUNDS = 2000  # EM creeps where a share tends to 0.
_PRIOR_TOLERANCE = 1e-8  # Far below the sampling error of any share.
# If the classes are as they were, at most this share of the rows has a typicality under it.
_TYPICALITY_LEVEL = 0.05
# No model is exact, so the check allows twice that share, and then chance at this level.
_ALLOWED_SHARE = 2 * _TYPICALITY_LEVEL
_FALSE_ALARM_RATE = 0.01


class PriorEstimate(NamedTuple):
    priors: Array  # (classes,)
    warning: str | None  # Why they may be wrong.


def estimate_priors(model: Model, batches: Iterable[Batch]) -> PriorEstimate:
    """Estimate the class shares of these rows, and check that the classes look as they did.

    One pass keeps the rows' likelihoods; past a bound on memory, those of a random sample.
    """
    # The priors in use must not rule out a class whose share is to be estimated.
    model = model.with_rule(DecisionRule())
    sample = _Reservoir(_MAX_LIKELIHOODS // len(model.classes))
    n_rows = 0
    n_atypical = 0
    for batch in batches:
        sample.add(prediction.log_likelihoods(model, batch))
        n_rows += len(batch)
        if prediction.has_typicality(model):
            n_atypical += int((prediction.typicality(model, batch) < _TYPICALITY_LEVEL).sum())
    priors = _most_likely_shares(sample.rows(), model.weights > 0)
    return PriorEstimate(priors, _warning(n_atypical, n_rows))


class _Reservoir:
    """A random sample of at most `capacity` rows: those whose random key is under a threshold."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._random = np.random.default_rng(0)
        self._threshold = 1.0
        self._parts: list[tuple[Array, Array]] = []  # Rows, and their keys.

    def add(self, rows: Array) -> None:
        self._parts.append(self._thinned(rows, self._random.random(len(rows))))
        while sum(len(keys) for _, keys in self._parts) > self._capacity:
            self._threshold /= 2
            self._parts = [self._thinned(*part) for part in self._parts]

    def rows(self) -> Array:
        return np.concatenate([rows for rows, _ in self._parts])

    def _thinned(self, rows: Array, keys: Array) -> tuple[Array, Array]:
        kept = keys < self._threshold
        return rows[kept], keys[kept]


def _most_likely_shares(log_likelihoods: Array, present: Array) -> Array:
    """Return the shares that make these rows most likely, by EM (Saerens et al. 2002)."""
    # Posteriors under equal priors are the likelihoods, scaled so that none underflows.
    likelihoods = np.empty(log_likelihoods.shape)
    flat = np.where(present, 0.0, -np.inf)
    posteriors(np.ascontiguousarray(log_likelihoods.T), flat, likelihoods)
    priors = present / present.sum()
    for _ in range(_MOST_ROUNDS):
        previous = priors
        # Each new prior is the mean of its class's posteriors under the previous priors.
        evidence = likelihoods @ previous
        priors = previous * ((1 / evidence) @ likelihoods) / len(likelihoods)
        if np.abs(priors - previous).max() < _PRIOR_TOLERANCE:
            break
    return priors / priors.sum()


def _warning(n_atypical: int, n_rows: int) -> str | None:
    """Return a warning if clearly too many rows are unlike every class, by a binomial test."""
    from scipy.special import bdtrc

    if n_atypical == 0:
        return None
    chance_of_so_many = bdtrc(n_atypical - 1, n_rows, _ALLOWED_SHARE)
    if chance_of_so_many > _FALSE_ALARM_RATE:
        return None
    return (
        "The estimated priors may be far off. They assume that each class looks as the model "
        f"expects, but {n_atypical / n_rows:.0%} of these rows have a typicality under "
        f"{_TYPICALITY_LEVEL}, where at most {_TYPICALITY_LEVEL:.0%} should. "
        "Label a random sample of the rows to check the shares."
    )
