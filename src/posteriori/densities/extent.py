"""How far each numeric column reaches in training, and what becomes of cells beyond that.

Going outward from a column's body, a cell is first compressed, then held just outside the range
of the training rows, and at last faded out. Only the compression applies in training, and it keeps
the order of values, so nothing is lost.
"""

import threading
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from posteriori.densities.transform import differ
from posteriori.kernels.compiler import Array, as_rows
from posteriori.kernels.extent import MOST_EXCESS, hold_rows
from posteriori.statistics.moments import NotFiniteError

# The body leaves out this share of a column's distinct values at each end. Counting a value once
# keeps a code such as -999 out of the body however common it is, and a rare flag in.
_OUTSIDE_BODY_SHARE = 0.03
# Added before that number of values is rounded, to keep round counts off the border of two results.
_TIE_BREAK = 0.013
# The scale of the logarithm, in widths of the body. It takes a cell at a billion standard
# deviations to about 25, which no longer swamps a variance.
_LOG_SCALE = 0.25
# A constant column has no span, so this share of its value serves. Rounding to float32 is far less.
_CONSTANT_SPAN = 1e-3
_LEAST_SPAN = 1e-100  # For a column that is always 0.

# The distances below are in spans: from the middle of the body to the nearer end of the range.
# New rows often pass the range by a little, and those cells are still taken at their word.
MARGIN = 0.25
# From here on a cell alone makes its row atypical. Nearer, a rare and wide class may well reach.
UNHEARD_OF = 1.0
# A cell fades out between these distances: for a normal column, from about 14 to 28 standard
# deviations. The odd fraction keeps round numbers off the borders of the steps.
FADE_START = 3.013
FADE_LENGTH = 4.0
# Each step that a row's cells have reached costs one more scoring. Finer ones would not show.
FADE_STEPS = 32


class Held(NamedTuple):
    """Rows whose extreme cells have been held and compressed."""

    cells: Array  # (rows, columns), as the views read them.
    excess: Array  # (rows,): the distance of the farthest cell beyond its range, in spans.


@dataclass(frozen=True)
class Extent:
    """The body and the range of each column. Tuning chooses the body, and all rows widen the range.

    The range of a column that has shown no value is NaN.
    """

    body: Array  # (2, columns): its low end and its high end.
    range: Array  # (2, columns): the lowest value and the highest.

    @staticmethod
    def of(rows: Array) -> "Extent":
        """Return the body of these rows, with a range that is yet to cover any."""
        distinct, n_distinct = _distinct_values(rows)
        stops = n_distinct.cumsum()
        starts = stops - n_distinct
        n_outside = np.round(_OUTSIDE_BODY_SHARE * n_distinct + _TIE_BREAK).astype(np.int64)
        positions = np.array([starts + n_outside, stops - 1 - n_outside])

        # A column without any value has the body 0 to 0.
        has_values = n_distinct > 0
        body = np.zeros(positions.shape)
        body[:, has_values] = np.nan_to_num(distinct[positions[:, has_values]])
        return Extent(body, np.full(body.shape, np.nan))

    def covering(self, rows: Array) -> "Extent":
        """Return it with the range widened to take in these rows."""
        if not len(rows):
            return self
        of_rows = np.array([np.fmin.reduce(rows), np.fmax.reduce(rows)])
        return replace(self, range=_hull(self.range, of_rows))

    def __add__(self, other: "Extent") -> "Extent":
        return Extent(_hull(self.body, other.body), _hull(self.range, other.range))

    def select(self, columns: Array) -> "Extent":
        """Return the extent of only these columns."""
        return Extent(self.body.take(columns, axis=1), self.range.take(columns, axis=1))

    @cached_property
    def is_constant(self) -> Array:
        """Whether each column has shown at most one value, apart from rounding."""
        lowest, highest = self.range
        return ~differ(lowest, highest)

    @cached_property
    def ends(self) -> Array:
        """(columns, 4): the lowest value, the highest, and the span of each of these ends."""
        lowest, highest = self.range
        middle = self.body.mean(axis=0)
        # Where the middle is not inside the range, the whole range serves as both spans.
        is_inside = differ(lowest, middle) & differ(middle, highest)
        span_if_constant = np.abs(lowest) * _CONSTANT_SPAN + _LEAST_SPAN
        whole = np.where(self.is_constant, span_if_constant, highest - lowest)
        low_span = np.where(is_inside, middle - lowest, whole)
        high_span = np.where(is_inside, highest - middle, whole)
        return np.column_stack([lowest, highest, low_span, high_span])

    @cached_property
    def knots(self) -> Array:
        """(columns, 3): where compression starts on each side, and the scale of its logarithm.

        It starts one width of the body beyond the body, or never if the body is a single value.
        """
        low, high = self.body
        has_width = differ(low, high)
        width = np.where(has_width, high - low, np.inf)
        scale = np.where(has_width, _LOG_SCALE * width, 1)
        return np.column_stack([low - width, high + width, scale])

    def hold(self, rows: Array, margin: float = MARGIN) -> Held:
        """Return the rows with cells held to `margin` spans beyond the range, and compressed."""
        n_rows, width = rows.shape
        if width != self.body.shape[1]:  # The kernel checks no bounds.
            raise ValueError(f"Expected {self.body.shape[1]} numeric columns, not {width}.")
        cells = np.empty((width, n_rows))
        excess = np.empty(n_rows)
        hold_rows(rows, self.ends, margin, self.knots, cells, excess)
        if excess.max(initial=0) == np.inf:
            raise NotFiniteError
        return Held(cells.T, excess)

    def expand(self, cells: Array) -> Array:
        """Return cells with their compression undone.

        Those that this would blow up stay within the margin of the range.
        """
        low_knot, high_knot, scale = self.knots.T
        inside = cells.clip(low_knot, high_knot)
        beyond = cells - inside
        with np.errstate(over="ignore"):
            expanded = inside + np.sign(beyond) * scale * np.expm1(np.abs(beyond) / scale)

        # fmin and fmax ignore the NaN range of a column that has shown no value.
        lowest, highest, low_span, high_span = self.ends.T
        floor = np.fmin(lowest - MARGIN * low_span, low_knot)
        ceiling = np.fmax(highest + MARGIN * high_span, high_knot)
        return np.fmin(np.fmax(expanded, floor), ceiling)

    def excess(self, rows: Array) -> Array:
        """Return each cell's distance beyond its column's range, in spans. A gap has none."""
        lowest, highest, low_span, high_span = self.ends.T
        with np.errstate(over="ignore"):
            beyond = np.fmax((lowest - rows) / low_span, (rows - highest) / high_span)
        return np.fmin(np.fmax(beyond, 0), MOST_EXCESS)

    def fades(self, rows: Array) -> Array:
        """Return how far each cell has faded out, from 0 to 1 in `FADE_STEPS` steps."""
        steps = np.ceil((self.excess(rows) - FADE_START) * (FADE_STEPS / FADE_LENGTH))
        return steps.clip(0, FADE_STEPS) / FADE_STEPS


class HeldNumbers:
    """A stand-in for an array of numbers, which holds and compresses rows as they are read.

    The views ask for the same span of rows in turn, so each thread keeps its latest result.
    """

    def __init__(self, numbers: Any, extent: Extent, margin: float) -> None:
        self.shape = numbers.shape
        self._numbers = numbers
        self._extent = extent
        self._margin = margin
        self._latest_by_thread: dict[int, tuple[Any, Held]] = {}

    def __len__(self) -> int:
        return int(self.shape[0])

    def read(self, rows: Any) -> Held:
        """Return the held cells and the excess of the rows at this slice or index."""
        thread = threading.get_ident()
        if thread in self._latest_by_thread:
            latest_rows, latest = self._latest_by_thread[thread]
            if latest_rows is rows:
                return latest
        held = self._extent.hold(as_rows(self._numbers[rows]), self._margin)
        self._latest_by_thread[thread] = (rows, held)
        return held

    def __getitem__(self, rows: Any) -> Array:
        return self.read(rows).cells

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self[0 : len(self)]


def _distinct_values(rows: Array) -> tuple[Array, Array]:
    """Return the sorted distinct values of one column after another, and how many each has."""
    ordered = np.sort(np.ascontiguousarray(rows.T))  # NaN comes last.
    is_distinct = ~np.isnan(ordered)
    is_distinct[:, 1:] &= ordered[:, 1:] > ordered[:, :-1]
    return ordered[is_distinct], np.count_nonzero(is_distinct, axis=1)


def _hull(first: Array, second: Array) -> Array:
    """Return the (2, columns) intervals that cover both of these. NaN stands for an empty one."""
    return np.array([np.fmin(first[0], second[0]), np.fmax(first[1], second[1])])
