"""Levels, counts and yes-or-no events, from (columns, rows) to (classes, rows)."""

import numpy as np
from onnx import TensorProto

from posteriori.export.graph import Value
from posteriori.export.spans import Span
from posteriori.model.blocks.categorical import CategoricalBlock
from posteriori.model.blocks.counts import BernoulliBlock, MultinomialBlock
from posteriori.tables.batch import Array


def categorical_scores(span: Span, codes: Value, block: CategoricalBlock) -> Value:
    """Code 0 is a missing cell or an unseen level, and adds nothing; levels count from 1."""
    span.refuse(codes < 0.0)
    tables = [np.pad(table.T, ((1, 0), (0, 0))) for table in block.log_likelihoods]
    starts = np.cumsum([0, *map(len, tables[:-1])])
    span.reserve(len(tables) * tables[0].shape[1])
    lines = codes.apply("Cast", to=TensorProto.INT64).apply("Add", starts[:, None])
    return span.graph("Gather", np.vstack(tables), lines).sum(keep=False).apply("Transpose")


def multinomial_scores(span: Span, cells: Value, block: MultinomialBlock) -> Value:
    span.refuse(cells < 0.0)
    return _counted(span, cells, block.log_probabilities)


def bernoulli_scores(span: Span, cells: Value, block: BernoulliBlock) -> Value:
    missing = cells.apply("IsNaN")
    if block.binarize is None:
        span.refuse((cells < 0.0).apply("Or", cells > 1.0))
        yeses = missing.apply("Where", 0.0, cells)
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
    return (counts.times(impossible * 1.0) > 0.0).apply("Where", -np.inf, scores)
