"""Scoring the histograms on held-out rows. They have no settings to search for."""

import numpy as np

from posteriori.model.blocks.histograms import BinnedHistogramBlock, HistogramBlock
from posteriori.model.specification import Search
from posteriori.training.tuning.folds import Folds
from posteriori.training.tuning.proposal import Candidate, Density, Proposal

# The smoothing of levels in typicality: Jeffreys' half count, and a middling number of pseudo-rows.
_ALPHA = 0.5
_PSEUDO_ROWS = 10.0
# The most numeric columns times classes. Past it the histograms would take longer than the rest
# of tuning, and such tables are measurements of one kind, which the Gaussians suit.
_MOST_HISTOGRAMS = 1024
_COST_OF_A_BIN = 100  # Finding one takes as long as about this many multiplications.


def search(folds: Folds, specification: Search, earlier: list[Proposal]) -> list[Proposal]:
    numeric = [] if specification.is_plain else _of_numbers(folds)
    return [*_of_categories(folds), *numeric]


def _of_categories(folds: Folds) -> list[Proposal]:
    """Return a term for the informative columns, and an optional one for the others."""
    informative = folds.informative[folds.n_numeric :]
    if not len(informative):
        return []
    view = HistogramBlock(np.ones(2), informative * 1.0, _ALPHA, _PSEUDO_ROWS, units=folds.units)
    by_fold, surprises = [], []
    for training, held in zip(folds.training, folds.held_rows, strict=True):
        counted = view.summarise(training, folds.labels, folds.n_classes)
        by_fold.append(list(counted.terms(held)))
        surprises.append(counted.surprise(held)(slice(0, len(held))))

    def candidates(term: int, has_columns: object) -> list[Candidate]:
        scores = folds.join([terms[term] for terms in by_fold])
        return [Candidate(view, [scores], terms=(term,))] if has_columns else []

    return [
        Proposal(candidates(0, informative.any()), Density(view, folds.join(surprises))),
        Proposal(candidates(1, not informative.all()), optional=True),
    ]


def _of_numbers(folds: Folds) -> list[Proposal]:
    wanted = folds.informative.copy()
    wanted[folds.n_numeric :] = False
    if not 0 < wanted.sum() * folds.n_classes <= _MOST_HISTOGRAMS:
        return []
    view = BinnedHistogramBlock.blank(folds.binning.select(wanted), folds.units)
    bins = folds.binned.select(wanted).bins
    scores = []
    for training, held in zip(folds.training, folds.held, strict=True):
        counted = view.counting(bins, folds.labels, training.weights, folds.n_classes)
        scores.append(counted.score_codes(bins[held]))
    return [
        Proposal(
            [Candidate(view, [folds.join(scores)], _COST_OF_A_BIN * wanted.sum(), terms=(0,))],
            optional=True,
        )
    ]
