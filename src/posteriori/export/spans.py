"""A loop over spans of rows, so that working memory does not grow with the batch."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from posteriori.export.graph import Value
from posteriori.tables.batch import Array

CELLS = 2**17  # In a span's largest tensor, which then stays in the cache.
_LEAST_ROWS = 16


class Span:
    """Some rows of the input, as `cells` (columns, rows), and which of them have no answer."""

    def __init__(self, cells: Value, width: int) -> None:
        self.cells, self.graph = cells, cells.graph
        self.row_cells = width
        self._alarms: list[Value] = []

    def reserve(self, cells: int) -> None:
        """Declare a tensor with this many cells a row."""
        self.row_cells = max(self.row_cells, cells)

    def zeros(self, count: int) -> Value:
        """(count, rows)."""
        return (self.cells.take([0]) > np.inf).as_float() + np.zeros((count, 1))

    def refuse(self, wrong: Value) -> None:
        """Give no answer for a row with any of these (any, rows) conditions."""
        self._alarms.append(wrong.as_float().sum())

    def require_finite(self, values: Value) -> None:
        """Give no answer for a row where any of these (any, rows) is NaN or infinite."""
        self.refuse((values * 0.0).sum().apply("IsNaN"))

    def refused(self) -> Value:
        """(1, rows), since the last call: each output has its own refusals."""
        alarms, self._alarms = self._alarms, []
        return self.graph("Sum", self.zeros(1), *alarms) > 0.0


class Rows(NamedTuple):
    """A span as a model's blocks read it."""

    span: Span
    numbers: Value  # (numeric columns, rows)
    codes: Value  # (categorical columns, rows): 0 if missing, -1 if unseen, or a level from 1.
    levels: tuple[Array, ...]
    withheld: Value | None = None  # As in a `Batch`, but (numeric columns, rows).


def by_spans(table: Value, width: int, work: Callable[[Span], Value], n_results: int) -> Value:
    """From (rows, width) to (rows, n_results), by `work`, which gives (n_results, rows)."""
    graph, most_rows = table.graph, table.graph.fresh()
    n_rows = table.apply("Shape").take(0)
    n_spans = _divide_up(n_rows, most_rows)
    size = _divide_up(n_rows, n_spans.apply("Max", 1))

    def each_span(turn: Value) -> list[Value]:
        # A loop's results must all have one shape, so the last span is filled up with the last row.
        positions = graph("Range", 0, size, 1).apply("Add", turn * size)
        cells = table.take(positions.apply("Min", n_rows.apply("Sub", 1)))
        span = Span(cells.apply("Transpose"), max(width, n_results))
        results = work(span).apply("Transpose")
        graph.define(most_rows, np.array(max(CELLS // span.row_cells, _LEAST_ROWS)))
        return [results]

    (stacked,) = graph.loop(each_span, turns=n_spans)
    return stacked.apply("Reshape", [-1, n_results]).part(0, n_rows.apply("Unsqueeze", [0]))


def _divide_up(total: Value, divisor: Value | int) -> Value:
    return total.apply("Add", divisor).apply("Sub", 1) / divisor
