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
    return level_sums(rows, block, block.log_likelihoods, np.zeros((1, len(block.columns))))


def binned_scores(rows: Rows, block: BinnedHistogramBlock) -> Value:
    codes = bins_of(rows, block.binning).as_float() + 1.0
    return categorical_scores(rows._replace(codes=codes, levels=tuple(block.levels)), block)


def level_sums(rows: Rows, block: CategoricalBlock, whole: Array, unseen: Array) -> Value:
    """Add up an entry for each column, of a (classes, levels) table. A gap adds nothing."""
    parts, tables = [], block.axis.split(whole)
    for ours, theirs, table, other in zip(block.levels, rows.levels, tables, unseen.T, strict=True):
        found, zeros = locate(ours, theirs), np.zeros(len(table))
        known = np.where(found[:, None] >= 0, at_positions(table, found).T, other)
        parts.append(np.vstack([zeros + other, zeros, known]))
    starts = np.cumsum([1, *map(len, parts[:-1])])
    rows.span.reserve(len(parts) * len(tables[0]))
    lines = rows.codes.as_int().apply("Add", starts[:, None])
    return rows.span.graph("Gather", np.vstack(parts), lines).sum(keep=False).apply("Transpose")


def multinomial_scores(rows: Rows, block: MultinomialBlock) -> Value:
    rows.span.refuse(rows.numbers < 0.0)
    return _counted(rows.span, rows.numbers, block.log_probabilities)


def bernoulli_scores(rows: Rows, block: BernoulliBlock) -> Value:
    span, cells = rows.span, rows.numbers
    missing = cells.apply("IsNaN")
    if block.binarize is None:
        span.refuse((cells < 0.0).apply("Or", cells > 1.0))
        yeses = missing.where(0.0, cells)
    else:
        span.refuse(cells.apply("IsInf"))
        yeses = (cells > float(block.binarize)).as_float()
    noes = missing.apply("Not").as_float() - yeses
    log_yes, log_no = block.log_outcomes
    return _counted(span, yeses, log_yes) + _counted(span, noes, log_no)


def _counted(span: Span, counts: Value, table: Array) -> Value:
    """As `CountScorer`: the table times the counts, taking 0 times log(0) as 0."""
    impossible = np.isinf(table)
    scores = counts.times(np.where(impossible, 0.0, table))
    span.require_finite(scores)
    if not impossible.any():
        return scores
    return (counts.times(impossible * 1.0) > 0.0).where(-np.inf, scores)
