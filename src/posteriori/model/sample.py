"""The rows that tuning looks at."""

from dataclasses import dataclass, replace

import numpy as np

from posteriori.statistics.scatter import faded, reciprocal
from posteriori.tables.batch import Array, Batch, Labels
from posteriori.tables.joining import compact
from posteriori.tables.levels import class_indices, locate


@dataclass(frozen=True)
class Sample:
    """A random sample of rows, with a summary of all the rows that it was drawn from."""

    rows: Batch
    positions: Array  # Of each row among all the rows, counting from 0.
    keys: Array  # Every row drew a random key, and those with the smallest are in the sample.
    # These three describe all the rows.
    classes: Array
    sizes: Array  # The number of rows in each class.
    totals: Array  # The total weight of each class.

    @property
    def n_rows(self) -> int:
        """The number of rows that it was drawn from."""
        return int(self.sizes.sum())

    @property
    def is_whole(self) -> bool:
        """Whether it holds all the rows that it was drawn from."""
        return len(self.rows) == self.n_rows

    @property
    def labels(self) -> Array:
        """The position in `classes` of each row's label."""
        return class_indices(self.rows, self.classes)

    @property
    def weights(self) -> Array:
        return np.ones(len(self.rows)) if self.rows.weights is None else self.rows.weights

    def take(self, chosen: Array) -> "Sample":
        """Return a smaller sample of the same rows."""
        rows = compact(self.rows.take(chosen))
        return replace(self, rows=rows, positions=self.positions[chosen], keys=self.keys[chosen])

    def scaled(self, factor: float) -> "Sample":
        """Return it with all weights faded by the factor."""
        if factor == 1:
            return self
        rows = replace(self.rows, weights=faded(self.weights, factor))
        return replace(self, rows=rows, totals=faded(self.totals, factor))

    def with_classes(self, kept: Array, labels: Array) -> "Sample":
        """Return it with only the rows of the `kept` classes, which get these sorted labels."""
        old_indices = locate(self.classes, kept)
        is_known = old_indices >= 0
        old_indices = old_indices[is_known]
        classes = labels[is_known]
        codes = locate(old_indices, self.labels)  # -1 for the rows of other classes.
        renamed = replace(
            self,
            rows=replace(self.rows, labels=Labels(codes, classes)),
            classes=classes,
            sizes=self.sizes[old_indices],
            totals=self.totals[old_indices],
        )
        return renamed.take(np.flatnonzero(codes >= 0))

    def labelled(self) -> Batch:
        """Return the rows, with their labels coded by the sample's classes."""
        return replace(self.rows, labels=Labels(self.labels, self.classes))

    def standing_for_all(self) -> Batch:
        """Return the rows, weighted to give each class its total (post-stratification)."""
        labels = self.labels
        weights = self.weights
        sampled_totals = np.bincount(labels, weights=weights, minlength=len(self.classes))
        factors = self.totals * reciprocal(sampled_totals)
        return replace(self.labelled(), weights=weights * factors[labels])

    def weighted(self) -> Batch:
        """Return the rows, weighted to restore each class's share, with a mean weight of 1."""
        rows = self.standing_for_all()
        assert rows.weights is not None
        return replace(rows, weights=rows.weights / np.mean(rows.weights))
