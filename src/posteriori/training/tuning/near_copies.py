"""Finding rows that are almost the same, such as repeated visits, to hold them out together.

A row with near copies has a few very close neighbours, and then a jump in distance to the next.
A few random rows, the *probes*, look for such a jump. Only if many find one are all rows compared.
"""

from typing import NamedTuple

import numpy as np

from posteriori.densities.covariance import DiagonalCovariance
from posteriori.kernels.compiler import as_rows
from posteriori.tables.batch import Array, Batch

_MIN_ROWS = 40  # With fewer, near copies cannot be told from the shape of the data.
_MIN_JUMP = 3.0  # Near copies are this many times closer to each other than to any other row.
_MIN_SHARE_WITH_JUMP = 0.4  # Of the probes, for the table to count as having near copies.
_MIN_GROUPS_IN_TABLE = 4  # So a group may hold a quarter of the rows at most.
_MAX_RELATIVE_STEP = 0.02  # A continuous column's least step is under this share of its spread.
# A column that moves this many times further between neighbours than the median one is left out.
_MAX_RELATIVE_MOVE = 10
# Copies may differ in one of the discrete columns, and in one more for every so many of those.
_COLUMNS_PER_MISMATCH = 10
_MAX_COORDINATE = 1e100  # Squared distances must not overflow.

# These bound the time of the search.
_N_PROBES = 40
_MAX_COPIES = 64  # Of one row.
_MAX_COLUMNS_EXAMINED = 64
_MAX_COLUMNS_COMPARED = 16
_MAX_ROWS_FOR_QUARTILES = 2000


class _Columns(NamedTuple):
    """Some of the numeric columns, divided into continuous and discrete ones."""

    points: Array  # (rows, continuous): less the median, over the interquartile range.
    steps: Array  # (continuous,): the least difference between two values, on that scale.
    discrete: Array  # (rows, discrete), as given.


def near_copies(batch: Batch, random: np.random.Generator) -> Array:
    """Return (rows,): the position of the row that leads each row's group, which may be itself."""
    points, steps, discrete = _divide_columns(as_rows(batch.numeric))
    n_rows, n_continuous = points.shape
    ungrouped = np.arange(n_rows)
    if n_continuous < 2 or n_rows < _MIN_ROWS:
        return ungrouped

    probes = random.choice(n_rows, _N_PROBES, replace=False)
    squared = _squared_distances(points, probes)
    is_stable = _stable_columns(points, probes, squared)
    if not is_stable.all():
        points = points[:, is_stable]
        steps = steps[is_stable]
        squared = _squared_distances(points, probes)

    max_copies = min(_MAX_COPIES, n_rows // _MIN_GROUPS_IN_TABLE)
    jumps, radii = _largest_jumps(squared, steps, max_copies)
    has_copies = jumps > _MIN_JUMP
    if has_copies.mean() < _MIN_SHARE_WITH_JUMP:
        return ungrouped
    # Rows that share only a place or a date are no copies.
    other_cells = np.hstack([discrete, batch.categorical.codes])
    if _neighbours_differ(other_cells, squared[has_copies]):
        return ungrouped
    return _groups_within(points, np.median(radii[has_copies]), max_copies)


def _divide_columns(numbers: Array) -> _Columns:
    """Return some of the continuous columns, standardised, and the discrete ones."""
    n_rows, n_columns = numbers.shape
    numbers = numbers[:, :: n_columns // _MAX_COLUMNS_EXAMINED + 1]
    ordered = np.sort(numbers[:: n_rows // _MAX_ROWS_FOR_QUARTILES + 1], axis=0)  # Gaps come last.
    n_observed = (~np.isnan(ordered)).sum(axis=0)
    quartile_ranks = np.outer([1, 2, 3], n_observed) // 4
    lower, median, upper = np.take_along_axis(ordered, quartile_ranks, axis=0)
    spreads = upper - lower
    differences = np.diff(ordered, axis=0)
    steps = differences.min(axis=0, where=differences > 0, initial=np.inf)

    continuous = np.flatnonzero(steps < _MAX_RELATIVE_STEP * spreads)
    compared = continuous[:_MAX_COLUMNS_COMPARED]
    scales = 1 / spreads[compared]
    points = np.nan_to_num((numbers[:, compared] - median[compared]) * scales)
    return _Columns(
        points=points.clip(-_MAX_COORDINATE, _MAX_COORDINATE),
        steps=steps[compared] * scales,
        discrete=np.delete(numbers, continuous, axis=1),
    )


def _squared_distances(points: Array, probes: Array) -> Array:
    """Return (probes, rows) squared Euclidean distances, given the positions of the probes."""
    identity = DiagonalCovariance(np.ones((1, points.shape[1])))
    centres = np.ascontiguousarray(points[probes])
    return identity.distances(points, centres, 1.0, np.zeros(len(probes)))


def _closest_pairs(squared: Array) -> Array:
    """Return (probes, 2) positions: of each probe itself, and of its nearest neighbour."""
    return np.argpartition(squared, 1)[:, :2]


def _stable_columns(points: Array, probes: Array, squared: Array) -> Array:
    """Return the mask of the columns that change little from a probe to its nearest neighbour.

    A column that differs between copies, such as the date of a visit, would hide them.
    """
    neighbours = _closest_pairs(squared)[:, 1]
    moves = np.median(np.abs(points[neighbours] - points[probes]), axis=0)
    return moves <= _MAX_RELATIVE_MOVE * np.median(moves)


def _largest_jumps(squared: Array, steps: Array, n_neighbours: int) -> tuple[Array, Array]:
    """Return each probe's largest ratio of successive neighbours' distances, and where it lies.

    The place is the geometric mean of the distances on either side of the jump.
    """
    with_itself = np.partition(squared, n_neighbours)[:, : n_neighbours + 1]
    nearest = np.sort(with_itself)[:, 1:]
    # No distance counts as less than the columns' resolution, or a tie would be an endless jump.
    distances = np.sqrt(nearest + steps @ steps)
    nearer = distances[:, :-1]
    farther = distances[:, 1:]
    ratios = farther / nearer
    largest = np.arange(len(ratios)), ratios.argmax(axis=1)
    return ratios[largest], np.sqrt(farther[largest] * nearer[largest])


def _neighbours_differ(cells: Array, squared: Array) -> bool:
    """Return whether probes and their nearest neighbours disagree in too many of these columns."""
    pairs = np.nan_to_num(cells)[_closest_pairs(squared)]
    n_mismatches = (pairs[:, 0] != pairs[:, 1]).sum(axis=1)
    allowed = 1 + cells.shape[1] / _COLUMNS_PER_MISMATCH
    return bool(n_mismatches.mean() > allowed)


def _groups_within(points: Array, radius: float, max_copies: int) -> Array:
    """Return each row's leader, by leader clustering: a new row takes all within the radius."""
    from scipy.spatial import KDTree

    tree = KDTree(points)
    leaders = np.arange(len(points))
    is_visited = np.zeros(len(points), bool)
    for row in range(len(points)):
        if is_visited[row]:
            continue
        close = np.array(tree.query_ball_point(points[row], radius))
        is_visited[close] = True
        if len(close) <= max_copies:
            leaders[close] = row
    return leaders
