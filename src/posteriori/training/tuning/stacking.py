"""Choosing among the proposed views, and weighing them against each other (stacking)."""

from typing import NamedTuple

import numpy as np

from posteriori.kernels.tempering import stacked_loss
from posteriori.statistics.stacking import Quadratic, minimise
from posteriori.tables.batch import Array
from posteriori.training.tuning.folds import PENALTY, Folds
from posteriori.training.tuning.proposal import Candidate, Proposal

# To stay, a view must save this share of the loss, and more for each multiplication a class that it
# adds to a prediction: 1% for about half a microsecond.
_LEAST_GAIN = 0.001
_GAIN_FOR_COST = 8e-7
# Light penalties on single weights, which share them out where the rows cannot tell.
_RIVAL_PENALTY = 0.1
_OPTIONAL_PENALTY = 0.6
_ROUNDING = 1e-6  # With one class, every loss is 0 but for this.


class Stack(NamedTuple):
    """For each candidate that takes part, the factors for the weights of its terms."""

    factors: dict[Candidate, Array]
    loss: float


def wanted_gain(folds: Folds, cost: float) -> float:
    """Return the share of the loss that a view of this cost must save."""
    return _LEAST_GAIN + _GAIN_FOR_COST * cost / folds.n_classes


def stack(folds: Folds, proposals: list[Proposal]) -> Stack:
    """Return the factors of the candidates that earn their time, by backward elimination."""
    best = weigh(folds, proposals)
    for candidate in sorted(best.factors, key=lambda each: (-each.cost, best.factors[each].sum())):
        proposal = next(each for each in proposals if candidate in each.candidates)
        others = {each: by for each, by in best.factors.items() if each is not candidate}
        if not proposal.optional and others.keys().isdisjoint(proposal.candidates):
            continue
        if not best.factors[candidate].any():
            best = Stack(others, best.loss)
            continue
        without = weigh(folds, proposals, others)
        if without.loss <= best.loss * (1 + wanted_gain(folds, candidate.cost)) + _ROUNDING:
            best = without
    return Stack({each: by for each, by in best.factors.items() if by.any()}, best.loss)


def weigh(
    folds: Folds, proposals: list[Proposal], start: dict[Candidate, Array] | None = None
) -> Stack:
    """Return the best factors for all the candidates, or for just those that have a `start`."""
    by_proposal = [
        [each for each in proposal.candidates if start is None or each in start]
        for proposal in proposals
    ]
    candidates = [each for own in by_proposal for each in own]
    terms = [term for each in candidates for term in each.scores]
    centre = np.zeros(len(terms))
    curvature = np.zeros((len(terms), len(terms)))
    end = 0
    for proposal, own in zip(proposals, by_proposal, strict=True):
        n_terms = sum(len(each.scores) for each in own)
        places = slice(end, end + n_terms)
        end += n_terms
        if proposal.optional:
            curvature[places, places] = _OPTIONAL_PENALTY * np.eye(n_terms)
        elif n_terms:
            centre[places] = folds.anchor / n_terms
            curvature[places, places] = PENALTY + _RIVAL_PENALTY * np.eye(n_terms)

    first = np.concatenate([[], *(start[each] for each in candidates)]) if start else centre
    found = minimise(
        _margins(folds, terms),
        folds.labels[folds.rows],
        folds.held_weights,
        folds.log_priors,
        Quadratic(centre, np.zeros(len(terms)), curvature),
        first,
    )
    ends = np.cumsum([len(each.scores) for each in candidates], dtype=int)
    return Stack(dict(zip(candidates, np.split(found.weights, ends), strict=False)), found.loss)


def derivatives_at(folds: Folds, terms: list[Array], weights: Array) -> tuple[Array, Array]:
    """Return the loss's gradient and Hessian, for tuning to go on without the rows.

    The gradient is cut so that these weights stay the least of the quadratic.
    """
    gradient = np.zeros(len(weights))
    hessian = np.eye(len(weights))
    margins = _margins(folds, terms)
    stacked_loss(margins, weights, folds.log_priors, folds.held_weights, gradient, hessian)
    return np.where(weights > 0, 0.0, gradient.clip(0)), hessian


def _margins(folds: Folds, terms: list[Array]) -> Array:
    """Return (terms, classes, rows) scores, less that of each row's own class."""
    margins = np.empty((len(terms), folds.n_classes, len(folds.rows)))
    for margin, term in zip(margins, terms, strict=True):
        np.subtract(term, folds.truths(term), out=margin)
    return margins
