"""Scoring the histograms on held-out rows. They have no settings to search for."""

import numpy as np

from posteriori.model.blocks.histograms import BinnedHistogramBlock, HistogramBlock
from posteriori.model.specification import Search
from posteriori.training.tuning.folds import Folds
from posteriori.training.tuning.proposal import Candidate, Density, Proposal

# The smoothing of levels in typicality: Jeffreys' half count, and a middling number of pseudo-rows.
_TYPICALITY_ALPHA = 0.5
_TYPICALITY_PSEUDO_ROWS = 10.0
# The most numeric columns times classes. Past it the histograms would take longer than the rest
# of tuning, and such tables are measurements of one kind, which the Gaussians suit.
_MAX_NUMERIC_HISTOGRAMS = 1024
_COST_OF_A_BIN = 100  # Finding one takes as long as about this many multiplications.

# The two terms of the categories' view: of the columns that passed the screen, and of the others.
_INFORMATIVE_TERM = 0
_UNINFORMATIVE_TERM = 1


def search(folds: Folds, specification: Search, earlier: list[Proposal]) -> list[Proposal]:
    """Propose histograms of the categories, and of the numbers unless the model is to be plain."""
    proposals = _categorical_proposals(folds)
    if not specification.is_plain:
        proposals += _numeric_proposals(folds)
    return proposals


def _categorical_proposals(folds: Folds) -> list[Proposal]:
    """Return a term for the informative columns, and an optional one for the others."""
    informative = folds.informative[folds.n_numeric :]
    if not len(informative):
        return []
    view = HistogramBlock(
        np.ones(2),
        informative.astype(float),
        _TYPICALITY_ALPHA,
        _TYPICALITY_PSEUDO_ROWS,
        units=folds.units,
    )
    terms_by_fold = []
    surprises_by_fold = []
    for training, held in zip(folds.training, folds.held_rows, strict=True):
        fitted = view.summarise(training, folds.labels, folds.n_classes)
        terms_by_fold.append(list(fitted.terms(held)))
        surprises_by_fold.append(fitted.surprise(held)(slice(0, len(held))))

    def candidate(term: int) -> Candidate:
        scores = folds.join([terms[term] for terms in terms_by_fold])
        return Candidate(view, [scores], terms=(term,))

    required = [candidate(_INFORMATIVE_TERM)] if informative.any() else []
    optional = [] if informative.all() else [candidate(_UNINFORMATIVE_TERM)]
    density = Density(view, folds.join(surprises_by_fold))
    return [Proposal(required, density), Proposal(optional, optional=True)]


def _numeric_proposals(folds: Folds) -> list[Proposal]:
    """Return an optional view of the informative numeric columns, unless they are too many."""
    is_used = folds.informative.copy()
    is_used[folds.n_numeric :] = False
    n_used = is_used.sum()
    if not n_used or n_used * folds.n_classes > _MAX_NUMERIC_HISTOGRAMS:
        return []
    view = BinnedHistogramBlock.blank(folds.binning.select(is_used), folds.units)
    bins = folds.binned.select(is_used).bins
    scores_by_fold = []
    for training, held in zip(folds.training, folds.held, strict=True):
        fitted = view.counting(bins, folds.labels, training.weights, folds.n_classes)
        scores_by_fold.append(fitted.score_codes(bins[held]))
    scores = folds.join(scores_by_fold)
    candidate = Candidate(view, [scores], cost=_COST_OF_A_BIN * n_used, terms=(0,))
    return [Proposal([candidate], optional=True)]
