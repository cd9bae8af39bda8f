"""Choosing the smoothing of text columns."""

from dataclasses import replace

import numpy as np

from posteriori.model.blocks.text import TextBlock
from posteriori.model.specification import Search
from posteriori.statistics.scatter import reciprocal
from posteriori.tables.batch import Array
from posteriori.training.tuning.folds import Folds
from posteriori.training.tuning.proposal import Candidate, Density, Proposal

# The smoothings to try, starting with the one toward which the choice is drawn.
ALPHAS = (0.3, 1.0, 0.1, 3.0, 0.03, 0.01)
_TFIDF_UNIT = 4.0  # About how much larger a text's counts are than its tf-idf vector.


def search(folds: Folds, specification: Search, earlier: list[Proposal]) -> list[Proposal]:
    return [_proposal(folds, position) for position in range(len(folds.batch.text))]


def _proposal(folds: Folds, position: int) -> Proposal:
    """At the smoothing under which one of the terms classifies best alone."""
    blank = TextBlock(_units(folds, position), position, ALPHAS[0])
    counted = [blank.summarise(rows, folds.labels, folds.n_classes) for rows in folds.training]

    def candidate(alpha: float) -> Candidate:
        pairs = zip(counted, folds.held_rows, strict=True)
        by_fold = [list(replace(view, alpha=alpha).terms(rows)) for view, rows in pairs]
        units = enumerate(blank.weights)
        terms = [unit * folds.join([fold[j] for fold in by_fold]) for j, unit in units]
        return Candidate(replace(blank, alpha=alpha), terms)

    candidates = {alpha: candidate(alpha) for alpha in ALPHAS}

    def loss(alpha: float) -> float:
        """A few rows must not settle on an extreme, which the model would keep for good."""
        penalty = float(np.log(alpha / ALPHAS[0]) ** 2)
        return min(map(folds.loss, candidates[alpha].scores)) + penalty

    alpha = min(ALPHAS, key=loss)
    surprises = [
        replace(view, alpha=alpha).surprise(rows)(slice(0, len(rows)))
        for view, rows in zip(counted, folds.held_rows, strict=True)
    ]
    return Proposal([candidates[alpha]], Density(candidates[alpha].view, folds.join(surprises)))


def _units(folds: Folds, position: int) -> Array:
    """Weights that put the terms on one scale, as the stacker's penalty assumes.

    Near a usual word's share p, a change in log p is 2 / sqrt(p) times that in sqrt(p).
    """
    totals = folds.weights @ folds.batch.text[position].counts
    shares = totals * reciprocal(totals.sum())
    return np.array([1, _TFIDF_UNIT, _TFIDF_UNIT * 2 * reciprocal(shares @ np.sqrt(shares))])
