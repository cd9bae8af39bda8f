"""Levels, counts and yes-or-no events, from (columns, rows) to (classes, rows)."""

import numpy as np

from posteriori.densities.discrete import at_positions
from posteriori.export.graph import Value
from posteriori.export.spans import Rows, Span
from posteriori.export.trees import bins_of
from posteriori.model.blocks.bernoulli import BernoulliBlock
from posteriori.model.blocks.categorical import CategoricalBlock
from posteriori.model.blocks.histograms import BinnedHistogramBlock
from posteriori.model.blocks.multinomial import MultinomialBlock
from posteriori.tables.batch import Array
from posteriori.tables.levels import locate


def categorical_scores(rows: Rows, block: CategoricalBlock) -> Value:
    """Return (classes, rows) as `CategoricalBlock.scorer` does. An unseen level adds nothing."""
    return level_sums(rows, block, block.log_likelihoods, np.zeros((1, len(block.columns))))


def binned_scores(rows: Rows, block: BinnedHistogramBlock) -> Value:
    """Return (classes, rows) as `BinnedHistogramBlock.scorer` does."""
    # Codes count from 1, so a withheld cell's bin of -1 becomes the code of a missing cell.
    codes = bins_of(rows, block.binning).as_float() + 1.0
    return categorical_scores(rows._replace(codes=codes, levels=tuple(block.levels)), block)


def level_sums(rows: Rows, block: CategoricalBlock, table: Array, unseen: Array) -> Value:
    """Return each row's sum of its levels' entries in a (classes, levels) table.

    A level that the block lacks takes its column's entry in `unseen`, and a gap adds nothing.
    """
    n_classes = len(table)
    # One look-up table serves all columns. Each has a line for each of its codes, from -1 up.
    parts = []
    tables = block.axis.split(table)
    for j, (levels, column_table) in enumerate(zip(block.levels, tables, strict=True)):
        if_unseen = np.broadcast_to(unseen[:, j], n_classes)
        if_missing = np.zeros(n_classes)
        positions = locate(levels, rows.levels[j])
        entries = at_positions(column_table, positions).T
        by_level = np.where(positions[:, None] >= 0, entries, if_unseen)
        parts.append(np.vstack([if_unseen, if_missing, by_level]))
    lines_of_code_zero = np.cumsum([1, *map(len, parts[:-1])])
    rows.span.reserve(len(parts) * n_classes)
    lines = rows.codes.as_int().apply("Add", lines_of_code_zero[:, None])
    by_cell = rows.span.graph.value(np.vstack(parts)).take(lines)  # (columns, rows, classes)
    return by_cell.sum(keep=False).T


def multinomial_scores(rows: Rows, block: MultinomialBlock) -> Value:
    """Return (classes, rows) as `MultinomialBlock.scorer` does."""
    rows.span.refuse(rows.numbers < 0.0)
    return _count_scores(rows.span, rows.numbers, block.log_probabilities)


def bernoulli_scores(rows: Rows, block: BernoulliBlock) -> Value:
    """Return (classes, rows) as `BernoulliBlock.scorer` does."""
    span = rows.span
    cells = rows.numbers
    is_missing = cells.is_nan()
    if block.binarize is None:
        span.refuse((cells < 0.0) | (cells > 1.0))
        yeses = is_missing.where(0.0, cells)
    else:
        span.refuse(cells.is_inf())
        yeses = (cells > float(block.binarize)).as_float()
    noes = (~is_missing).as_float() - yeses
    log_yes, log_no = block.log_outcomes
    return _count_scores(span, yeses, log_yes) + _count_scores(span, noes, log_no)


def _count_scores(span: Span, counts: Value, table: Array) -> Value:
    """Return the table times the counts, with 0 times log(0) as 0, as `CountScorer` does."""
    is_impossible = np.isinf(table)
    scores = counts.times(np.where(is_impossible, 0.0, table))
    span.require_finite(scores)
    if not is_impossible.any():
        return scores
    impossible_counts = counts.times(is_impossible.astype(np.float64))
    return (impossible_counts > 0.0).where(-np.inf, scores)
