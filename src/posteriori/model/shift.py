"""Estimating new class shares from unlabelled rows."""

from collections.abc import Iterable

import numpy as np

from posteriori.kernels.bayes import posteriors
from posteriori.model import prediction
from posteriori.model.model import Model
from posteriori.tables.batch import Array, Batch

_MOST_CELLS = 2**23
_MOST_ROUNDS, _TOLERANCE = 2000, 1e-8


def estimate_priors(model: Model, batches: Iterable[Batch]) -> Array:
    """(classes,): the shares that make these rows most likely, by EM (Saerens et al. 2002).

    One pass keeps the rows' likelihoods; past a bound on memory, those of a random sample.
    """
    size, random = _MOST_CELLS // len(model.classes), np.random.default_rng(0)
    kept, keys, threshold = [], [], 1.0
    for batch in batches:
        drawn = random.random(len(batch))
        kept.append(prediction.log_likelihoods(model, batch)[drawn < threshold])
        keys.append(drawn[drawn < threshold])
        while sum(map(len, keys)) > size:
            threshold /= 2
            kept = [part[key < threshold] for part, key in zip(kept, keys, strict=True)]
            keys = [key[key < threshold] for key in keys]
    scores = np.ascontiguousarray(np.concatenate(kept).T)
    present = model.weights > 0
    likelihoods, priors = np.empty(scores.shape[::-1]), present / present.sum()
    posteriors(scores, np.where(present, 0.0, -np.inf), likelihoods)
    for _ in range(_MOST_ROUNDS):
        before, priors = (
            priors,
            priors * (1 / (likelihoods @ priors) @ likelihoods) / len(likelihoods),
        )
        if np.abs(priors - before).max() < _TOLERANCE:
            break
    return priors / priors.sum()
