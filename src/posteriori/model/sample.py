"""The rows that tuning looks at."""

from dataclasses import dataclass, replace

import numpy as np

from posteriori.statistics.scatter import faded, reciprocal
from posteriori.tables.batch import Array, Batch, Labels
from posteriori.tables.joining import compact
from posteriori.tables.levels import class_indices, locate


@dataclass(frozen=True)
class Sample:
    """`classes`, `sizes` and `totals` describe all the rows that it was drawn from."""

    rows: Batch
    positions: Array  # Among those, counting from 0.
    keys: Array  # Random. The smallest are in the sample.
    classes: Array
    sizes: Array  # Each class's rows.
    totals: Array  # Each class's weight.

    @property
    def n_rows(self) -> int:
        return int(self.sizes.sum())

    @property
    def is_whole(self) -> bool:
        return len(self.rows) == self.n_rows

    @property
    def labels(self) -> Array:
        return class_indices(self.rows, self.classes)

    @property
    def weights(self) -> Array:
        return np.ones(len(self.rows)) if self.rows.weights is None else self.rows.weights

    def take(self, chosen: Array) -> "Sample":
        rows = compact(self.rows.take(chosen))
        return replace(self, rows=rows, positions=self.positions[chosen], keys=self.keys[chosen])

    def scaled(self, factor: float) -> "Sample":
        if factor == 1:
            return self
        rows = replace(self.rows, weights=faded(self.weights, factor))
        return replace(self, rows=rows, totals=faded(self.totals, factor))

    def with_classes(self, kept: Array, labels: Array) -> "Sample":
        """Return it with only the rows of the `kept` classes, which get these sorted labels."""
        places = locate(self.classes, kept)
        labels, places = labels[places >= 0], places[places >= 0]
        codes = locate(places, self.labels)
        rows = replace(self.rows, labels=Labels(codes, labels))
        sizes, totals = self.sizes[places], self.totals[places]
        renamed = replace(self, rows=rows, classes=labels, sizes=sizes, totals=totals)
        return renamed.take(np.flatnonzero(codes >= 0))

    def labelled(self) -> Batch:
        """The rows, among just the sample's classes."""
        return replace(self.rows, labels=Labels(self.labels, self.classes))

    def standing_for_all(self) -> Batch:
        """The rows, weighted to give each class its total."""
        labels, weights = self.labels, self.weights
        factors = self.totals * reciprocal(np.bincount(labels, weights, len(self.classes)))
        return replace(self.labelled(), weights=weights * factors[labels])

    def weighted(self) -> Batch:
        """The rows, weighted to restore each class's share, with a mean weight of 1."""
        rows = self.standing_for_all()
        assert rows.weights is not None
        return replace(rows, weights=rows.weights / np.mean(rows.weights))
