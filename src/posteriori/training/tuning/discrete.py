"""Choosing the smoothing of categorical and text columns."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from posteriori.densities.discrete import at_positions
from posteriori.model.blocks.categorical import CategoricalBlock
from posteriori.model.blocks.text import TextBlock
from posteriori.tables.batch import Array
from posteriori.tables.levels import locate
from posteriori.training.tuning.folds import Folds

Counted = TypeVar("Counted", CategoricalBlock, TextBlock)

LEVEL_ALPHAS = (1.0, 0.2, 5.0)
WORD_ALPHAS = (0.3, 1.0, 0.1, 0.03, 0.01)
# Past either of these, the categorical columns share one weight.
_MOST_COLUMNS, _MOST_SCORES = 200, 2**23


def categorical(folds: Folds) -> tuple[CategoricalBlock, list[Array]]:
    """The block, and held-out scores for each column or for all of them together."""
    width = folds.batch.categorical.codes.shape[1]
    blank = CategoricalBlock(LEVEL_ALPHAS[0], np.ones(width))
    fits, scores = _fold_scores(folds, blank, LEVEL_ALPHAS)
    block = replace(blank, alpha=fits[0].alpha) if fits else blank
    if width > _MOST_COLUMNS or width * scores.size > _MOST_SCORES:
        return block, [scores]
    columns = []
    for j, (codes, levels) in enumerate(
        zip(folds.batch.categorical.codes.T, folds.batch.categorical.levels, strict=True)
    ):
        found = [np.r_[locate(fit.columns[j].levels, levels), -1] for fit in fits]
        parts = zip(fits, found, folds.held, strict=True)
        columns.append(
            folds.join(
                [at_positions(fit.log_probabilities[j], at[codes[held]]) for fit, at, held in parts]
            )
        )
    return block, columns


def text(folds: Folds, position: int) -> tuple[TextBlock, Array]:
    blank = TextBlock(position, WORD_ALPHAS[0])
    fits, scores = _fold_scores(folds, blank, WORD_ALPHAS)
    return replace(blank, alpha=fits[0].alpha) if fits else blank, scores


def _fold_scores(
    folds: Folds, blank: Counted, alphas: tuple[float, ...]
) -> tuple[list[Counted], Array]:
    """Each fold's block at the best of the alphas, and their held-out scores."""
    counted = [
        blank.summarise(rows, folds.groups, folds.n_classes, None) for rows in folds.training
    ]
    held = [folds.batch.take(rows) for rows in folds.held]
    tried = []
    for alpha in alphas:
        fits = [replace(block, alpha=alpha) for block in counted]
        pairs = zip(fits, held, strict=True)
        tried.append(
            (fits, folds.join([fit.scorer(rows)(slice(0, len(rows))) for fit, rows in pairs]))
        )
    return min(tried, key=lambda pair: folds.loss(pair[1]))
