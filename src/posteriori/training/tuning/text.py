"""Choosing the smoothing of text columns."""

from dataclasses import replace

import numpy as np

from posteriori.model.blocks.text import TextBlock
from posteriori.model.specification import Search
from posteriori.statistics.scatter import reciprocal
from posteriori.tables.batch import Array
from posteriori.training.tuning.folds import Folds
from posteriori.training.tuning.proposal import Candidate, Density, Proposal

_USUAL_ALPHA = 0.3  # The choice is drawn toward it.
# The smoothings to try. The first wins a tie.
_WORD_ALPHAS = (_USUAL_ALPHA, 1.0, 0.1, 3.0, 0.03, 0.01)
_TFIDF_UNIT = 4.0  # About how much larger a text's counts are than its tf-idf vector.


def search(folds: Folds, specification: Search, earlier: list[Proposal]) -> list[Proposal]:
    """Propose one view for each text column."""
    return [_proposal(folds, position) for position in range(len(folds.batch.text))]


def _proposal(folds: Folds, position: int) -> Proposal:
    """Return a column's view, at the smoothing under which one of its terms does best alone."""
    blank = TextBlock(_term_units(folds, position), position, _USUAL_ALPHA)
    # The counts do not depend on the smoothing, so each fold is counted once.
    fits = [blank.summarise(rows, folds.labels, folds.n_classes) for rows in folds.training]
    candidates = {alpha: _candidate(folds, blank, fits, alpha) for alpha in _WORD_ALPHAS}
    alpha = min(_WORD_ALPHAS, key=lambda each: _penalised_loss(folds, candidates[each], each))
    best = candidates[alpha]

    surprises_by_fold = []
    for fit, held in zip(fits, folds.held_rows, strict=True):
        surprise = replace(fit, alpha=alpha).surprise(held)
        surprises_by_fold.append(surprise(slice(0, len(held))))
    return Proposal([best], Density(best.view, folds.join(surprises_by_fold)))


def _candidate(folds: Folds, blank: TextBlock, fits: list[TextBlock], alpha: float) -> Candidate:
    """Return the view at this smoothing, with held-out scores from the fit of each fold."""
    terms_by_fold = [
        list(replace(fit, alpha=alpha).terms(held))
        for fit, held in zip(fits, folds.held_rows, strict=True)
    ]
    scores = [
        unit * folds.join([terms[term] for terms in terms_by_fold])
        for term, unit in enumerate(blank.weights)
    ]
    return Candidate(replace(blank, alpha=alpha), scores)


def _penalised_loss(folds: Folds, candidate: Candidate, alpha: float) -> float:
    """Return the loss of the candidate's best term, plus a log-normal prior's penalty on alpha.

    A few rows must not settle on an extreme, which the model would keep for good.
    """
    loss = min(folds.loss(term) for term in candidate.scores)
    return loss + float(np.log(alpha / _USUAL_ALPHA) ** 2)


def _term_units(folds: Folds, position: int) -> Array:
    """Return weights that put the three terms on one scale, as stacking's penalty assumes.

    The terms are counts times log shares, tf-idf times log shares, and tf-idf times root shares.
    Near a usual word's share p, a change in log p is 2 / sqrt(p) times that in sqrt(p).
    """
    word_totals = folds.weights @ folds.batch.text[position].counts
    shares = word_totals * reciprocal(word_totals.sum())
    usual_root_share = shares @ np.sqrt(shares)
    log_per_root = 2 * reciprocal(usual_root_share)
    return np.array([1, _TFIDF_UNIT, _TFIDF_UNIT * log_per_root])
