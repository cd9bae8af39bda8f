"""The settings and statistics of a mixture view, and how rows and classes are added to them."""

from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from typing import Any, Self

import numpy as np

from posteriori.densities.mixture import Regularisation
from posteriori.densities.transform import Transform
from posteriori.kernels.compiler import UNWEIGHTED, as_rows
from posteriori.kernels.counts import add_dense
from posteriori.kernels.threads import spans
from posteriori.model.blocks.base import View
from posteriori.model.blocks.continuous import ContinuousBlock
from posteriori.statistics.clusters import assign, k_means, owners_of
from posteriori.statistics.moments import Moments, measure
from posteriori.statistics.scatter import reciprocal, spaced
from posteriori.tables.batch import Array, Batch
from posteriori.tables.schema import Kind, Schema

# If no column lacks a larger share of its cells, EM would move covariances less than the ridge
# does. A wider table has a larger ridge, so the share grows with the number of columns.
_NEGLIGIBLE_GAP_SHARE = 0.002
_NEGLIGIBLE_GAP_SHARE_PER_COLUMN = 0.0005
# A round of EM takes the cube of a row's gaps. With more, covariances rest on the observed pairs.
_MAX_GAPS_PER_ROW_FOR_EM = 20

# Rows are measured a span at a time, which bounds the memory of their transformed copy.
_USUAL_SPAN_CELLS = 2**20
_MAX_SPAN_CELLS = 2**23
_MIN_SPAN_ROWS = 256
# Adding two spans' matrices should cost less than filling one, which takes this many rows a column.
_MIN_SPAN_ROWS_PER_COLUMN = 4


@dataclass(frozen=True)
class MixtureStatistics(View, ContinuousBlock):
    """The moments of each component of each class. `MixtureBlock` makes densities of them.

    A row joins the component of the nearest of its class's `centres`. These never move, so
    statistics add up exactly.
    """

    regularisations: tuple[Regularisation, ...]  # One for each term of the view.
    width: int  # The number of numeric columns in the table.
    columns: Array  # The positions, among those, of the columns that it reads.
    transform: Transform
    max_components: int  # For one class.
    centres: Array  # (components, columns), after the transform.
    owners: Array  # (components,): the class of each, ascending. Every class has at least one.
    moments: Moments
    # (components, columns): the number of rows that lacked each cell. A plain 0 stands for none.
    gaps: Array | float = 0.0
    # (classes,): the weight of one independent row. If it is empty, each row counts as one.
    units: Array = field(default_factory=lambda: UNWEIGHTED)

    @property
    def n_classes(self) -> int:
        return int(self.owners[-1]) + 1

    @property
    def reads_all_columns(self) -> bool:
        return len(self.columns) == self.width

    @property
    def is_coarsest(self) -> bool:
        return self.reads_all_columns and self.max_components == 1 and not self.transform.asinh

    @property
    def gap_table(self) -> Array:
        """The `gaps` as a read-only (components, columns) array, even if there are none."""
        return np.broadcast_to(self.gaps, self.centres.shape)

    def positions(self, schema: Schema) -> list[int]:
        numeric = schema.positions(Kind.NUMERIC)
        return [numeric[j] for j in self.columns]

    def scaled_rows(self, numbers: Any) -> Array:
        rows = as_rows(numbers)
        if not self.reads_all_columns:
            rows = rows[:, self.columns]
        return self.transform(rows)

    # Measuring rows.

    def summarise(self, batch: Batch, labels: Array, n_classes: int, expect: bool = False) -> Self:
        def of_span(span: slice) -> Any:
            rows = self.scaled_rows(batch.numeric[span])
            chosen = assign(rows, labels[span], self.centres, self.owners, n_classes)
            weights = None if batch.weights is None else batch.weights[span]
            return self.measured(rows, chosen, weights, expect)

        rows_for_matrices = min(
            _MIN_SPAN_ROWS_PER_COLUMN * self.width, _MAX_SPAN_CELLS // self.width
        )
        span_size = max(usual_span_size(self.width), rows_for_matrices)
        total: Self = reduce(add, map(of_span, spans(len(batch), span_size)))
        return total

    def expected(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        return self.summarise(batch, labels, n_classes, expect=True)

    def measured(
        self, rows: Array, chosen: Array, weights: Array | None, expect: bool = False
    ) -> Self:
        """Return it with the statistics of transformed rows, each in its `chosen` component.

        With `expect` this is an E-step: missing cells count as the present moments expect them.
        """
        n_components = len(self.owners)
        if expect:
            moments = self.em_parameters.moments(rows, chosen, weights)
        else:
            moments = measure(rows, chosen, weights, n_components, self.moments.structure)

        total_weights = np.bincount(chosen, weights, minlength=n_components)
        if len(self.units):
            moments = _with_sizes(moments, total_weights / self.units[self.owners])

        gaps = np.zeros(self.centres.shape)
        # The moments of an E-step look complete, whatever the rows lacked.
        may_have_gaps = expect or moments.has_gaps or not moments.counts.all()
        if may_have_gaps:
            is_gap = np.isnan(rows).astype(np.float64)
            add_dense(is_gap, chosen, UNWEIGHTED if weights is None else weights, gaps)
            rows_per_weight = moments.sizes * reciprocal(total_weights)
            gaps *= rows_per_weight[:, None]
        return replace(self, moments=moments, gaps=gaps)

    @property
    def needs_em(self) -> bool:
        if not super().needs_em:
            return False
        gap_shares = self.gap_table.sum(axis=0) / self.moments.sizes.sum()
        negligible = max(_NEGLIGIBLE_GAP_SHARE, _NEGLIGIBLE_GAP_SHARE_PER_COLUMN * len(gap_shares))
        gaps_per_row = gap_shares.sum()
        return bool(gap_shares.max() > negligible and gaps_per_row <= _MAX_GAPS_PER_ROW_FOR_EM)

    def __add__(self, other: Self) -> Self:
        return replace(self, moments=self.moments + other.moments, gaps=self.gaps + other.gaps)

    def scaled(self, factor: float) -> Self:
        return replace(self, moments=self.moments.scaled(factor), gaps=self.gaps * factor)

    def rescaled(self, units: Array) -> Self:
        return replace(self, units=units)

    # Changing the classes, components or columns.

    def with_classes(self, kept: Array) -> Self:
        by_class = [np.flatnonzero(self.owners == k) for k in kept]
        components = np.concatenate(by_class)
        return replace(
            self,
            centres=self.centres[components],
            owners=owners_of(by_class),
            moments=self.moments.of_groups(components),
            gaps=self.gap_table[components],
            units=self.units[kept] if len(self.units) else self.units,
        )

    def placed(self, index: Array, n_classes: int) -> Self:
        units = self.units
        if len(units):
            units = np.full(n_classes, np.median(self.units))
            units[index] = self.units
        renumbered = replace(self, owners=index[self.owners], units=units)

        # Each new class gets one component, whose centre `seeded` can choose later.
        new_classes = np.setdiff1d(np.arange(n_classes), index)
        centres = np.zeros((len(new_classes), len(self.columns)))
        return renumbered.with_empty_components(centres, new_classes)

    def seeded(self, batch: Batch, labels: Array, new: Array, seed: int) -> Self:
        rows = self.scaled_rows(batch.numeric)
        random = np.random.default_rng(seed)
        view = self
        for k in new:
            found = k_means(rows[labels == k], self.max_components, random)
            # The first centre goes to the component that `placed` gave the class.
            centres = view.centres.copy()
            centres[view.owners == k] = found[0]
            view = replace(view, centres=centres)
            view = view.with_empty_components(found[1:], np.full(len(found) - 1, k))
        return view

    def with_empty_components(self, centres: Array, owners: Array) -> Self:
        """Return it with more components, which have these centres and classes but no rows."""
        all_owners = np.concatenate([self.owners, owners])
        order = np.argsort(all_owners, kind="stable")
        places_of_old = np.argsort(order)[: len(self.owners)]
        return replace(
            self,
            centres=np.vstack([self.centres, centres])[order],
            owners=all_owners[order],
            moments=self.moments.placed(places_of_old, len(all_owners)),
            gaps=spaced(self.gap_table, places_of_old, len(all_owners)),
        )

    def marginal(self, columns: Array) -> Self | None:
        among_given = np.flatnonzero(np.isin(columns, self.columns))
        if not len(among_given):
            return None
        among_own = np.searchsorted(self.columns, columns[among_given])
        return replace(
            self,
            width=len(columns),
            columns=among_given,
            transform=self.transform.select(among_own),
            centres=self.centres.take(among_own, axis=1),
            moments=self.moments.select(among_own),
            gaps=self.gap_table[:, among_own],
        )


def usual_span_size(width: int) -> int:
    """Return how many rows of this width to transform at a time."""
    return max(_USUAL_SPAN_CELLS // width, _MIN_SPAN_ROWS)


def _with_sizes(moments: Moments, sizes: Array) -> Moments:
    """Return the moments with these numbers of rows, of which the same shares are complete."""
    complete_shares = moments.complete / np.maximum(moments.sizes, 1)
    return replace(moments, sizes=sizes, complete=sizes * complete_shares)
