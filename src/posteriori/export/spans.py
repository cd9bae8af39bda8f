"""A loop over spans of rows, so that working memory does not grow with the batch."""

from collections.abc import Callable

import numpy as np
from onnx import helper

from posteriori.export.graph import Value

_CELLS = 2**17  # In a span's largest tensor, which then stays in the cache.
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
        """(1, rows)."""
        return self.graph("Sum", self.zeros(1), *self._alarms) > 0.0


def by_spans(table: Value, width: int, work: Callable[[Span], Value], n_results: int) -> Value:
    """From (rows, width) to (rows, n_results), by `work`, which gives (n_results, rows)."""
    graph = table.graph
    outer, graph.nodes = graph.nodes, []
    turn, going, positions = graph.fresh(), graph.fresh(), graph.fresh()
    span = Span(table.take(positions.take(turn)).apply("Transpose"), width)
    span.reserve(n_results)
    results = work(span).apply("Transpose")
    still_going = going.apply("Identity")
    body = helper.make_graph(
        graph.nodes,
        "span",
        [turn.declared(np.int64), going.declared(bool)],
        [still_going.declared(bool), results.declared(np.float64, None, n_results)],
    )
    graph.nodes = outer

    # A loop's results must all have one shape, so the last span is filled up with the last row.
    n_rows = table.apply("Shape").take(0)
    n_spans = _divide_up(n_rows, max(_CELLS // span.row_cells, _LEAST_ROWS))
    size = _divide_up(n_rows, n_spans.apply("Max", 1))
    starts = (graph("Range", 0, n_spans, 1) * size).apply("Unsqueeze", [1])
    filled = starts.apply("Add", graph("Range", 0, size, 1))
    filled.apply("Min", n_rows.apply("Sub", 1), output=positions.name)
    stacked = graph("Loop", n_spans, True, body=body).apply("Reshape", [-1, n_results])
    return stacked.apply("Slice", [0], n_rows.apply("Unsqueeze", [0]))


def _divide_up(total: Value, divisor: Value | int) -> Value:
    return total.apply("Add", divisor).apply("Sub", 1) / divisor
