"""Choosing among the proposed views, and weighing them against each other (stacking).

The weights minimise the held-out log loss plus a quadratic penalty. That is a penalised multinomial
logistic regression on the views' scores, with no negative coefficients.
"""

from typing import NamedTuple

import numpy as np

from posteriori.kernels.tempering import stacked_loss
from posteriori.model.blocks.base import View
from posteriori.statistics.scatter import reciprocal
from posteriori.statistics.stacking import Quadratic, minimise
from posteriori.tables.batch import Array
from posteriori.training.tuning.folds import ANCHOR_PENALTY, Folds
from posteriori.training.tuning.proposal import Candidate, Proposal

# To stay, a view must save this share of the loss, and more for each multiplication that it adds to
# the score of a class: 1% for about half a microsecond.
_MIN_GAIN = 0.001
_GAIN_PER_MULTIPLICATION = 8e-7
_TERM_PENALTY = 0.6  # A light ridge on each weight, which shares them out where rows cannot tell.
_LOSS_ROUNDING = 1e-6  # With one class, every loss is 0 but for this.


class Stack(NamedTuple):
    """For each candidate that takes part, the factors for the weights of its terms."""

    factors: dict[Candidate, Array]
    loss: float


def wanted_gain(folds: Folds, cost: float) -> float:
    """Return the share of the loss that a view of this cost must save."""
    return _MIN_GAIN + _GAIN_PER_MULTIPLICATION * cost / folds.n_classes


def stack(folds: Folds, proposals: list[Proposal]) -> Stack:
    """Return the factors of the candidates that earn their time, by backward elimination."""
    best = weigh(folds, proposals)
    costliest_first = sorted(best.factors, key=lambda each: (-each.cost, best.factors[each].sum()))
    for candidate in costliest_first:
        proposal = next(each for each in proposals if candidate in each.candidates)
        others = {each: factors for each, factors in best.factors.items() if each is not candidate}
        is_last_of_proposal = others.keys().isdisjoint(proposal.candidates)
        if is_last_of_proposal and not proposal.optional:
            continue
        if not best.factors[candidate].any():
            best = Stack(others, best.loss)
            continue
        without = weigh(folds, proposals, start=others)
        tolerable_loss = best.loss * (1 + wanted_gain(folds, candidate.cost)) + _LOSS_ROUNDING
        if without.loss <= tolerable_loss:
            best = without
    used = {candidate: factors for candidate, factors in best.factors.items() if factors.any()}
    return Stack(used, best.loss)


def weigh(
    folds: Folds, proposals: list[Proposal], start: dict[Candidate, Array] | None = None
) -> Stack:
    """Return the best factors for all the candidates, or for just those that have a `start`."""
    if start is not None:
        proposals = [proposal.restricted_to(start) for proposal in proposals]
    candidates = [candidate for proposal in proposals for candidate in proposal.candidates]
    terms = [term for candidate in candidates for term in candidate.scores]
    penalty = _penalty(proposals, folds.anchor)
    initial = np.concatenate([start[each] for each in candidates]) if start else penalty.centre
    optimum = minimise(
        _margins(folds, terms),
        folds.labels[folds.rows],
        folds.held_weights,
        folds.log_priors,
        penalty,
        initial,
    )
    places = _consecutive_slices([len(candidate.scores) for candidate in candidates])
    factors = {each: optimum.weights[own] for each, own in zip(candidates, places, strict=True)}
    return Stack(factors, optimum.loss)


def _penalty(proposals: list[Proposal], anchor: float) -> Quadratic:
    """Return the penalty on the factors of all the proposals' terms.

    An optional proposal's factors are each drawn toward 0. A required one's sum is drawn toward the
    anchor, and its factors lightly toward equal parts of that.
    """
    sizes = [proposal.n_terms for proposal in proposals]
    n_terms = sum(sizes)
    centre = np.zeros(n_terms)
    hessian = np.zeros((n_terms, n_terms))
    for proposal, size, own in zip(proposals, sizes, _consecutive_slices(sizes), strict=True):
        if proposal.optional:
            hessian[own, own] = _TERM_PENALTY * np.eye(size)
        elif size:
            centre[own] = anchor / size
            # The same constant in every cell of the block penalises the square of the sum.
            hessian[own, own] = ANCHOR_PENALTY + _TERM_PENALTY * np.eye(size)
    return Quadratic(centre, np.zeros(n_terms), hessian)


def weighted_views(
    folds: Folds, proposals: list[Proposal], best: Stack
) -> tuple[list[View], tuple[Array, Array]]:
    """Return the views to keep, at their final weights, and the loss's derivatives by those.

    The gradient and Hessian let tuning go on once the rows are gone.
    """
    views = _views_to_keep(proposals, best)
    places = _consecutive_slices([len(view.weights) for view in views])
    factors, scores = _factors_and_scores(folds, proposals, best, views, places)
    gradient, hessian = _derivatives(folds, scores, factors)

    # A final weight is a factor times the view's own weight, so the chain rule divides by that.
    own_weights = np.concatenate([view.weights for view in views])
    weights = factors * own_weights
    inverse = reciprocal(own_weights)
    derivatives = gradient * inverse, hessian * np.outer(inverse, inverse)
    weighted = [view.weighted(weights[own]) for view, own in zip(views, places, strict=True)]
    return weighted, derivatives


def _views_to_keep(proposals: list[Proposal], best: Stack) -> list[View]:
    """Return the density model's views, then the standbys, then the chosen ones, each once."""
    views = [proposal.density.view for proposal in proposals if proposal.density]
    views += [standby.view for proposal in proposals for standby in proposal.standbys]
    views += [candidate.view for candidate in best.factors]
    return list({id(view): view for view in views}.values())


def _factors_and_scores(
    folds: Folds, proposals: list[Proposal], best: Stack, views: list[View], places: list[slice]
) -> tuple[Array, list[Array]]:
    """Return the factor and the held-out scores of every term of the views, at their `places`."""
    n_terms = places[-1].stop
    factors = np.zeros(n_terms)
    scores = [np.zeros((folds.n_classes, len(folds.rows)))] * n_terms
    first_term_of = {id(view): own.start for view, own in zip(views, places, strict=True)}

    standbys = [standby for proposal in proposals for standby in proposal.standbys]
    candidates = [candidate for proposal in proposals for candidate in proposal.candidates]
    for candidate in standbys + candidates:
        if id(candidate.view) not in first_term_of:
            continue
        positions = first_term_of[id(candidate.view)] + np.array(candidate.positions_in_view)
        factors[positions] += best.factors.get(candidate, 0)
        for position, term in zip(positions, candidate.scores, strict=True):
            scores[position] = term
    return factors, scores


def _derivatives(folds: Folds, terms: list[Array], factors: Array) -> tuple[Array, Array]:
    """Return the loss's gradient and Hessian at these factors, with a unit ridge in the Hessian."""
    gradient = np.zeros(len(factors))
    hessian = np.eye(len(factors))
    margins = _margins(folds, terms)
    stacked_loss(margins, factors, folds.log_priors, folds.held_weights, gradient, hessian)
    # The factors must stay the minimum of this quadratic. By the Karush-Kuhn-Tucker conditions its
    # gradient is then 0 where a factor is positive, and not negative where one is 0.
    return np.where(factors > 0, 0.0, gradient.clip(min=0)), hessian


def _margins(folds: Folds, terms: list[Array]) -> Array:
    """Return (terms, classes, rows) scores, less that of each row's own class."""
    margins = np.empty((len(terms), folds.n_classes, len(folds.rows)))
    for margin, term in zip(margins, terms, strict=True):
        np.subtract(term, folds.truths(term), out=margin)
    return margins


def _consecutive_slices(lengths: list[int]) -> list[slice]:
    """Return where pieces of these lengths lie once they are joined end to end."""
    slices = []
    start = 0
    for length in lengths:
        slices.append(slice(start, start + length))
        start += length
    return slices
