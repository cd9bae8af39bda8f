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

from posteriori.kernels.compiler import Array, as_rows
from posteriori.kernels.extent import MOST_EXCESS, hold_rows
from posteriori.statistics.moments import NotFiniteError

# The body leaves out this share of a column's distinct values at each end. Counting a value once
# keeps a code such as -999 out of the body however common it is, and a rare flag in.
_TAIL_SHARE = 0.03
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
    cells: Array  # (rows, columns), as the views read them.
    excess: Array  # (rows,): the distance of the farthest cell beyond its range, in spans.


@dataclass(frozen=True)
class Extent:
    """Both are (2, columns), low and high. Tuning chooses the body, and all rows widen the range.

    The range of a column that has shown no value is NaN.
    """

    body: Array
    range: Array

    @staticmethod
    def of(rows: Array) -> "Extent":
        """Return the body of these rows, with a range that is yet to cover any."""
        ordered = np.sort(np.ascontiguousarray(rows.T))  # NaN comes last.
        is_new = ordered == ordered
        is_new[:, 1:] &= ordered[:, 1:] > ordered[:, :-1]
        distinct = np.append(ordered[is_new], np.nan)  # One column after another.
        n_distinct = np.count_nonzero(is_new, axis=1)
        ends = n_distinct.cumsum()
        # The odd fraction keeps round counts off the border between two results.
        n_left_out = np.round(_TAIL_SHARE * n_distinct + 0.013).astype(np.int64)
        body = distinct[np.array([ends - n_distinct + n_left_out, ends - 1 - n_left_out])]
        body = np.where(n_distinct > 0, np.nan_to_num(body), 0.0)
        return Extent(body, np.full(body.shape, np.nan))

    def covering(self, rows: Array) -> "Extent":
        """Return it with the range widened to take in these rows."""
        if not len(rows):
            return self
        ends = np.array([np.fmin.reduce(rows), np.fmax.reduce(rows)])
        return replace(self, range=_hull(self.range, ends))

    def __add__(self, other: "Extent") -> "Extent":
        return Extent(_hull(self.body, other.body), _hull(self.range, other.range))

    def select(self, columns: Array) -> "Extent":
        return Extent(self.body.take(columns, axis=1), self.range.take(columns, axis=1))

    @cached_property
    def is_constant(self) -> Array:
        """(columns,)."""
        return ~_differ(*self.range)

    @cached_property
    def ends(self) -> Array:
        """(columns, 4): the lowest value, the highest, and the span of each of these ends."""
        low, high = self.range
        middle = self.body.mean(axis=0)
        spans = np.array([middle - low, high - middle])
        least = np.abs(low) * _CONSTANT_SPAN + _LEAST_SPAN
        whole = np.where(self.is_constant, least, high - low)
        is_inside = _differ(low, middle) & _differ(middle, high)
        return np.column_stack([low, high, *np.where(is_inside, spans, whole)])

    @cached_property
    def knots(self) -> Array:
        """(columns, 3): where compression starts on each side, and the scale of its logarithm."""
        low, high = self.body
        has_body = _differ(low, high)
        width = np.where(has_body, high - low, np.inf)
        return np.column_stack(
            [low - width, high + width, np.where(has_body, _LOG_SCALE * width, 1)]
        )

    def hold(self, rows: Array, margin: float = MARGIN) -> Held:
        """Hold cells to `margin` spans beyond the range, and compress them."""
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
        """Undo the compression. Cells that it would blow up stay within the margin of the range."""
        low, high, scale = self.knots.T
        inside = cells.clip(low, high)
        with np.errstate(over="ignore"):
            expanded = inside + np.sign(cells - inside) * scale * np.expm1(
                abs(cells - inside) / scale
            )
        lowest, highest, low_span, high_span = self.ends.T
        expanded = np.fmax(expanded, np.fmin(lowest - MARGIN * low_span, low))
        return np.fmin(expanded, np.fmax(highest + MARGIN * high_span, high))

    def excess(self, rows: Array) -> Array:
        """(rows, columns): each cell's distance beyond its column's range, in spans."""
        low, high, low_span, high_span = self.ends.T
        with np.errstate(over="ignore"):
            beyond = np.fmax((low - rows) / low_span, (rows - high) / high_span)
        return np.fmin(np.fmax(beyond, 0), MOST_EXCESS)

    def fades(self, rows: Array) -> Array:
        """(rows, columns): how far each cell has faded out, from 0 to 1."""
        steps = np.ceil((self.excess(rows) - FADE_START) * (FADE_STEPS / FADE_LENGTH))
        return steps.clip(0, FADE_STEPS) / FADE_STEPS


class HeldNumbers:
    """Numbers that are held as they are read. Views ask for a span in turn, and share its copy."""

    def __init__(self, numbers: Any, extent: Extent, margin: float) -> None:
        self.shape = numbers.shape
        self._numbers = numbers
        self._extent = extent
        self._margin = margin
        self._latest: dict[int, tuple[Any, Held]] = {}  # By thread.

    def __len__(self) -> int:
        return int(self.shape[0])

    def read(self, rows: Any) -> Held:
        thread = threading.get_ident()
        if thread not in self._latest or self._latest[thread][0] is not rows:
            self._latest[thread] = (
                rows,
                self._extent.hold(as_rows(self._numbers[rows]), self._margin),
            )
        return self._latest[thread][1]

    def __getitem__(self, rows: Any) -> Array:
        return self.read(rows).cells

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self[0 : len(self)]


def _hull(first: Array, second: Array) -> Array:
    return np.array([np.fmin(first[0], second[0]), np.fmax(first[1], second[1])])


def _differ(low: Array, high: Array) -> Array:
    """Return where `high` is above `low` by more than rounding."""
    return high - low > 8 * np.spacing(np.abs(high))
