"""Some rows of a table, split by column kind.

A batch brings its own levels and words, so batches can be read anywhere and in any order;
statistics line the vocabularies up when they are added.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any] | Any  # NumPy's own hints give Any for most arithmetic.


class Numbers(Protocol):
    """Numeric columns left where they are: a 2-D array of any real type, or a look-alike.

    Slicing rows gives something `numpy.asarray` accepts, with NaN in missing cells. Readers take
    a block at a time, so a frame or a sparse matrix is never copied whole.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Any, /) -> Any: ...


class Labels(NamedTuple):
    """Row i belongs to `classes[codes[i]]`. Classes are sorted, and may include unused ones."""

    codes: Array
    classes: Array


class Categories(NamedTuple):
    """Cell (i, j) holds `levels[j][codes[i, j]]`, or is missing where its code is -1.

    Levels are distinct, in any order, and may include unused ones.
    """

    codes: Array
    levels: tuple[Array, ...]

    @staticmethod
    def none(n_rows: int) -> "Categories":
        """Return the categories of a table that has no such columns."""
        return Categories(np.empty((n_rows, 0), np.int32), ())


class Bag(NamedTuple):
    """One text column: `counts` is a CSR matrix of rows by `words`."""

    counts: Any
    words: Array


@dataclass(frozen=True)
class Batch:
    """`start` is the number of rows that came before these in their source.

    `groups` has an int64 for each row, equal for the rows of one group in whatever batch they are.
    `withheld` marks numeric cells that a model has blanked itself. Unlike gaps, they say nothing.
    """

    numeric: Numbers
    categorical: Categories
    text: tuple[Bag, ...] = ()
    labels: Labels | None = None
    weights: Array | None = None
    start: int = 0
    groups: Array | None = None
    withheld: Array | None = None

    def __len__(self) -> int:
        return self.numeric.shape[0]

    def take(self, rows: slice | Array) -> "Batch":
        """Return the rows in a slice, or at the given positions."""
        labels = self.labels
        return Batch(
            self.numeric[rows],
            Categories(self.categorical.codes[rows], self.categorical.levels),
            tuple(Bag(bag.counts[rows], bag.words) for bag in self.text),
            None if labels is None else Labels(labels.codes[rows], labels.classes),
            None if self.weights is None else self.weights[rows],
            self.start,
            None if self.groups is None else self.groups[rows],
            None if self.withheld is None else self.withheld[rows],
        )
