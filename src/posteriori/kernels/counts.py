"""Counting labels, levels and words by class, and scoring rows against such counts."""

from typing import Any

from posteriori.kernels.compiler import (
    Array,
    Codes,
    Indices,
    Matrix,
    OutIndices,
    OutMatrix,
    Rows,
    ShortIndices,
    Vector,
    kernel,
    step,
    unsigned,
)
from posteriori.kernels.lanes import LINE, NARROW, load, prefetch, spread, store
from posteriori.kernels.tiles import scratch

# How many stored cells ahead to ask for a word's scores, so that they arrive from memory in time.
_CELLS_AHEAD = 48


@kernel
def count_labels(codes: Indices, sizes: OutIndices) -> None:
    """sizes[code] += 1, for each code."""
    for code in codes:
        sizes[unsigned(code)] += 1


@kernel
def count_levels(
    codes: Codes, starts: Indices, groups: Indices, weights: Vector, table: OutMatrix
) -> None:
    """table[group, starts[j] + code] += weight. Code -1 lands just before its column's start."""
    for i in range(len(codes)):
        counts = table[groups[i]]
        weight = weights[i] if len(weights) else 1.0
        for j in range(codes.shape[1]):
            counts[unsigned(starts[j] + codes[i, j])] += weight


@kernel
def score_levels(codes: Codes, starts: Indices, table: Matrix, out: OutMatrix) -> None:
    """out[:, i] = sum over j of table[starts[j] + codes[i, j]]."""
    n_classes = table.shape[1]
    totals = scratch(1, NARROW)
    for i in range(len(codes)):
        for k in range(0, n_classes, NARROW):
            total = spread(0.0, NARROW)
            for j in range(codes.shape[1]):
                total = total + load(table, (starts[j] + codes[i, j], k), NARROW, n_classes - k)
            store(totals, (0, 0), total, NARROW)
            for lane in range(min(NARROW, n_classes - k)):
                out[unsigned(k + lane), i] = totals[0, lane]


@kernel
def add_dense(rows: Rows, groups: Indices, weights: Vector, table: OutMatrix) -> None:
    """table[group] += weight * row."""
    for i in range(len(rows)):
        counts = table[groups[i]]
        weight = weights[i] if len(weights) else 1.0
        for j in range(rows.shape[1]):
            counts[j] += weight * rows[i, j]


@kernel
def add_sparse(
    ends: Indices,
    columns: ShortIndices,
    values: Vector,
    groups: Indices,
    weights: Vector,
    table: OutMatrix,
) -> None:
    """As `add_dense`, for the three arrays of a CSR matrix."""
    for i in range(len(groups)):
        counts = table[groups[i]]
        weight = weights[i] if len(weights) else 1.0
        ahead = min(i + 1, len(groups) - 1)  # The counts of rare words are not in the cache.
        for cell in range(unsigned(ends[ahead]), unsigned(ends[ahead + 1])):
            prefetch(table, (groups[ahead], unsigned(columns[cell])))
        for cell in range(unsigned(ends[i]), unsigned(ends[i + 1])):
            counts[unsigned(columns[cell])] += weight * values[cell]


def _sparse_step(n_lines: int) -> Any:
    """Return a step that scores the classes from k on, as many as fill `n_lines` cache lines.

    Loads limit its speed, so there is a step for each number of lines, and none loads in vain.
    """

    @step
    def score(
        ends: Array, columns: Array, values: Array, table: Array, k: int, totals: Array, out: Array
    ) -> None:
        count = min(table.shape[1] - k, LINE * n_lines)
        # Only the last line can be short.
        in_first = LINE if n_lines > 1 else count
        in_second = LINE if n_lines > 2 else count - LINE
        in_third = count - 2 * LINE
        last_cell = unsigned(len(columns) - 1)
        for i in range(len(ends) - 1):
            first = second = third = spread(0.0, LINE)
            for cell in range(unsigned(ends[i]), unsigned(ends[i + 1])):
                later_word = unsigned(columns[min(cell + unsigned(_CELLS_AHEAD), last_cell)])
                for line in range(n_lines):
                    prefetch(table, (later_word, k + LINE * line))
                word = unsigned(columns[cell])
                value = values[cell]
                first = first + load(table, (word, k), LINE, in_first) * value
                if n_lines > 1:
                    second = second + load(table, (word, k + LINE), LINE, in_second) * value
                if n_lines > 2:
                    third = third + load(table, (word, k + 2 * LINE), LINE, in_third) * value
            store(totals, (0, 0), first, LINE)
            store(totals, (0, LINE), second, LINE)
            store(totals, (0, 2 * LINE), third, LINE)
            for lane in range(count):
                out[unsigned(k + lane), i] = totals[0, lane]

    return score


_score_one_line = _sparse_step(1)
_score_two_lines = _sparse_step(2)
_score_three_lines = _sparse_step(3)


@kernel
def score_sparse(
    ends: Indices, columns: ShortIndices, values: Vector, table: Matrix, out: OutMatrix
) -> None:
    """out[:, i] = row i of a CSR matrix times the table."""
    n_classes = table.shape[1]
    totals = scratch(1, 3 * LINE)
    for k in range(0, n_classes, 3 * LINE):
        if n_classes - k > 2 * LINE:
            _score_three_lines(ends, columns, values, table, k, totals, out)
        elif n_classes - k > LINE:
            _score_two_lines(ends, columns, values, table, k, totals, out)
        else:
            _score_one_line(ends, columns, values, table, k, totals, out)
