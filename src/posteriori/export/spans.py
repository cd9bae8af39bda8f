"""A loop over spans of rows, so that working memory does not grow with the batch."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from posteriori.export.graph import Value
from posteriori.tables.batch import Array

CELLS = 2**17  # In a span's largest tensor, which then stays in the cache.
_LEAST_SPAN_ROWS = 16


class Span:
    """Some rows of the input, as `cells` (columns, rows), and which of them have no answer.

    A graph cannot raise an error, so it answers NaN for a row that the library would refuse.
    """

    def __init__(self, cells: Value, width: int) -> None:
        self.cells = cells
        self.graph = cells.graph
        self.row_cells = width  # The cells of one row in the largest tensor so far.
        self._refusals: list[Value] = []

    def reserve(self, cells: int) -> None:
        """Declare a tensor with this many cells a row, so that spans are made short enough."""
        self.row_cells = max(self.row_cells, cells)

    def zeros(self, count: int) -> Value:
        """Return (count, rows) zeros."""
        # The number of rows is not known yet. No cell, not even NaN, is greater than infinity.
        zero_by_row = (self.cells.take([0]) > np.inf).as_float()
        return zero_by_row + np.zeros((count, 1))

    def refuse(self, wrong: Value) -> None:
        """Give no answer for a row in which any of these (any, rows) conditions holds."""
        self._refusals.append(wrong.as_float().sum())

    def require_finite(self, values: Value) -> None:
        """Give no answer for a row in which any of these (any, rows) is NaN or infinite."""
        self.refuse((values * 0.0).sum().is_nan())  # Infinity times 0 is NaN.

    def refused(self) -> Value:
        """Return the (1, rows) mask of refusals since the last call, as each output has its own."""
        refusals = self._refusals
        self._refusals = []
        return self.graph("Sum", self.zeros(1), *refusals) > 0.0


class Rows(NamedTuple):
    """A span as a model's blocks read it."""

    span: Span
    numbers: Value  # (numeric columns, rows)
    codes: Value  # (categorical columns, rows): 0 if missing, -1 if unseen, or a level from 1.
    levels: tuple[Array, ...]
    withheld: Value | None = None  # As in a `Batch`, but (numeric columns, rows).


def by_spans(table: Value, width: int, work: Callable[[Span], Value], n_results: int) -> Value:
    """Return (rows, n_results) for a (rows, width) table. `work` gives (n_results, rows)."""
    graph = table.graph
    most_rows = graph.fresh()  # It is defined below, once `work` has reserved its tensors.
    n_rows = table.apply("Shape").take(0)
    n_spans = _divide_up(n_rows, most_rows)
    span_rows = _divide_up(n_rows, n_spans.at_least(1))

    def each_span(turn: Value) -> list[Value]:
        # A loop's results must all have one shape, so the last span is filled up with the last row.
        positions = graph("Range", 0, span_rows, 1).apply("Add", turn * span_rows)
        last_row = n_rows.apply("Sub", 1)
        cells = table.take(positions.at_most(last_row))
        span = Span(cells.T, max(width, n_results))
        results = work(span).T
        graph.define(most_rows, np.array(max(CELLS // span.row_cells, _LEAST_SPAN_ROWS)))
        return [results]

    (by_span,) = graph.loop(each_span, turns=n_spans)
    with_filling = by_span.apply("Reshape", [-1, n_results])
    return with_filling.part(0, n_rows.unsqueeze(0))


def _divide_up(total: Value, divisor: Value | int) -> Value:
    """Return a quotient of integers, rounded up."""
    return total.apply("Add", divisor).apply("Sub", 1) / divisor
