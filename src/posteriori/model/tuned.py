"""A self-tuned model: weighted views, a density model and its null distributions.

Its p-values are computed in `typicality.py`, its summary is worded in `tuning_summary.py`, and
`storage/tuning.py` stores it.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from posteriori.densities.null import ClassNulls
from posteriori.kernels.compiler import as_rows
from posteriori.model.blocks.base import Scorer, View
from posteriori.model.blocks.continuous import ContinuousBlock, continuous_among
from posteriori.model.fading import FadingModel
from posteriori.model.model import Model
from posteriori.model.record import TuningRecord
from posteriori.model.rule import DecisionRule
from posteriori.model.specification import Search, Specification
from posteriori.model.tuning_summary import advice_to_refit, describe_views
from posteriori.model.typicality import typicality_scorer
from posteriori.statistics.counts import blocks_of
from posteriori.statistics.scatter import reciprocal, spaced
from posteriori.tables.batch import Array, Batch
from posteriori.tables.levels import unite
from posteriori.tables.schema import Kind, Schema

TUNING_ROWS = 20_000  # Tuning on so many takes under a second, which bounds a fit of any length.
_MAX_TUNING_CELLS = 2**23  # Bounds the memory of a wide table's sample.
_MIN_TUNING_ROWS = 200  # The sample may have so many, however wide the table.


def capacity(schema: Schema) -> int:
    """Return the number of rows in a full tuning sample, which is smaller for a wide table."""
    width = len(schema.names) - len(schema.positions(Kind.IGNORED))
    affordable = max(_MAX_TUNING_CELLS // width, _MIN_TUNING_ROWS)
    return min(affordable, TUNING_ROWS)


def rows_for_tuning(specification: Search, schema: Schema, weights: Array, n_rows: int) -> Array:
    """Return how many rows of each class tuning would see, of so many with these class weights."""
    fading = specification.fading(1)
    # Rows that fade are worth the geometric series 1 + fading + fading^2 + ...
    worth = n_rows if fading == 1 else (1 - fading**n_rows) / (1 - fading)
    n_sampled = min(worth, capacity(schema))
    return weights * (n_sampled / weights.sum())


@dataclass(frozen=True, kw_only=True)
class TunedModel(FadingModel):
    """A model whose blocks are views. A class's score is the weighted sum of all their terms.

    Some of the views, which between them cover every column, also make up the *density model*.
    Typicality and `sample` use that.
    """

    specification: Search
    blocks: tuple[View, ...]
    # From the position of each view of the density model to the null distribution of its surprise.
    nulls: dict[int, ClassNulls]
    # How far a held-out row's farthest cell lay past `UNHEARD_OF`, on average: among the columns
    # that vary, and among the constant ones. In a sparse table many rows move one of the latter.
    mean_excess: Array
    record: TuningRecord
    derivatives: tuple[Array, Array]  # The gradient and Hessian of held-out loss, by the weights.

    # Views and their weights

    @property
    def density(self) -> tuple[View, ...]:
        """The views of the density model."""
        return tuple(self.blocks[position] for position in self.nulls)

    @property
    def coarsest(self) -> ContinuousBlock | None:
        """The density of the numeric columns that depends least on tuning."""
        densities = continuous_among(self.blocks)
        return next((each for each in densities if each.is_coarsest), self.continuous)

    @property
    def term_weights(self) -> Array:
        """(terms,): the weights of all the views, one view after another."""
        return np.concatenate([view.weights for view in self.blocks])

    def _split_by_view(self, terms: Array) -> list[Array]:
        """Return each view's part of an array that has a value for every term."""
        boundaries = np.cumsum([len(view.weights) for view in self.blocks[:-1]], dtype=int)
        return np.split(terms, boundaries)

    def weighted(self, weights: Array) -> Self:
        """Return it with these `term_weights`."""
        pairs = zip(self.blocks, self._split_by_view(weights), strict=True)
        return replace(self, blocks=tuple(view.weighted(own) for view, own in pairs))

    def with_view(self, view: View) -> Self:
        """Return it with one more view, of whose weights nothing is known yet."""
        gradient, hessian = self.derivatives
        n_before = len(gradient)
        n_added = len(view.weights)
        wider_gradient = np.append(gradient, np.zeros(n_added))
        wider_hessian = np.eye(n_before + n_added)
        wider_hessian[:n_before, :n_before] = hessian
        derivatives = wider_gradient, wider_hessian
        return replace(self, blocks=(*self.blocks, view), derivatives=derivatives)

    def without_last_view(self) -> Self:
        """Return it as it was before `with_view`."""
        gradient, hessian = self.derivatives
        n_kept = len(gradient) - len(self.blocks[-1].weights)
        derivatives = gradient[:n_kept], hessian[:n_kept, :n_kept]
        return replace(self, blocks=self.blocks[:-1], derivatives=derivatives)

    @property
    def shares(self) -> Array:
        """(views,): how much of the score's variance between likely classes is due to each.

        Log loss has as its Hessian H the covariance of the terms under the posterior. So the score
        has the variance w'Hw, and a term's part of that is its entry in w * Hw.
        """
        _, hessian = self.derivatives
        weights = self.term_weights
        by_term = weights * (hessian @ weights)
        by_view = np.array([sum(own) for own in self._split_by_view(by_term)]).clip(min=0)
        return by_view * reciprocal(by_view.sum())

    # Learning

    @property
    def tuned_on(self) -> float:
        """The number of rows that its structure was chosen on."""
        return float(self.record.rows.sum())

    def rows_for_tuning(self, weights: Array, n_rows: int) -> Array:
        """Return how many rows of each class a new tuning would see."""
        return rows_for_tuning(self.specification, self.schema, weights, n_rows)

    def summarise_span(self, batch: Batch, expect: bool) -> Self | None:
        """Return the statistics of the batch, with an extent that covers its numbers too."""
        summary = super().summarise_span(self.prepared(batch, training=True), expect)
        if not summary:
            return None
        extent = self.extent
        for span in blocks_of(batch.numeric):
            rows = as_rows(batch.numeric[span])
            if batch.weights is not None and not batch.weights[span].all():
                rows = rows[batch.weights[span] > 0]
            extent = extent.covering(rows)
        return replace(summary, extent=extent)

    def __add__(self, other: Model) -> Self:
        """Return it with the statistics of another that has the same views. Its tuning stays."""
        assert isinstance(other, TunedModel)
        classes, our_indices, _ = unite(self.classes, other.classes)
        total = Model.__add__(self.placed(classes, our_indices), other)
        return replace(total, extent=self.extent + other.extent)

    def scaled(self, factor: float) -> Self:
        """Return it with its statistics, and the evidence behind its tuning, faded by a factor."""
        if factor == 1:
            return self
        gradient, hessian = self.derivatives
        # The Hessian includes a unit ridge, which does not fade.
        faded_hessian = factor * hessian + (1 - factor) * np.eye(len(gradient))
        return replace(
            super().scaled(factor),
            derivatives=(factor * gradient, faded_hessian),
            nulls={position: null.scaled(factor) for position, null in self.nulls.items()},
            record=self.record.scaled(factor),
        )

    def placed(self, classes: Array, index: Array) -> Self:
        """Return it among more classes, of which its own are at `index`."""
        model = super().placed(classes, index)
        if model is self:
            return self
        nulls = {
            position: replace(null, sums=spaced(null.sums.T, index, len(classes)).T)
            for position, null in self.nulls.items()
        }
        record = replace(self.record, rows=spaced(self.record.rows, index, len(classes)))
        return replace(model, nulls=nulls, record=record)

    def with_classes(self, kept: Array, labels: Array) -> Self:
        """Return it with only the classes at `kept`, under these labels."""
        nulls = {
            position: replace(null, sums=null.sums[:, kept])
            for position, null in self.nulls.items()
        }
        record = replace(self.record, rows=self.record.rows[kept])
        return replace(super().with_classes(kept, labels), nulls=nulls, record=record)

    def respecified(self, specification: Specification, rule: DecisionRule) -> Self:
        """Return it with new parameters, or raise `ValueError` if they would change its views."""
        for name in ("covariance", "components"):
            if getattr(specification, name) != getattr(self.specification, name):
                raise ValueError(f"{name} cannot change between batches. Call fit to start again.")
        settings = {name: getattr(specification, name) for name in ("half_life", "keep_rows")}
        current = {name: getattr(self.specification, name) for name in settings}
        if rule == self.rule and settings == current:
            return self
        return replace(self, specification=replace(self.specification, **settings), rule=rule)

    # Prediction

    def held_scorer(self, batch: Batch, held: Batch, relative: bool) -> Scorer:
        """Return the views' scorer of rows whose far cells are held, before any fading."""
        return Model.scorer(self, held, relative)

    def held_contributions(self, batch: Batch, first: Array, second: Array) -> Array:
        """Return the columns' contributions with far cells held, before any fading."""
        return Model.contributions(self, self.prepared(batch), first, second)

    def class_typicality(self, batch: Batch, contenders: Array | None = None) -> Scorer:
        """Return a function from a span of rows to their (classes, rows) p-values."""
        nulls = list(self.nulls.values())
        return typicality_scorer(batch, self.density, nulls, self.extent, self.mean_excesses)

    @property
    def mean_excesses(self) -> Array:
        """(numeric columns,): the `mean_excess` that goes for each."""
        in_varying, in_constant = self.mean_excess
        return np.where(self.extent.is_constant, in_constant, in_varying)

    def draw(self, labels: Array, random: np.random.Generator) -> dict[str, Array]:
        """Return random cells for rows of these classes, with numbers on their original scale."""
        drawn = super().draw(labels, random)
        names = self.schema.names_of(Kind.NUMERIC)
        if names:
            compressed = np.column_stack([drawn[name] for name in names])
            numbers = self.extent.expand(compressed)
            drawn |= dict(zip(names, numbers.T, strict=True))
        return drawn

    def marginal(self, columns: Array) -> Self:
        """Return the model of just these numeric columns, with the views that have a marginal."""
        views: list[View] = []
        nulls = {}
        for position, view in enumerate(self.blocks):
            marginal = view.marginal(columns)
            if not marginal:
                continue
            if position in self.nulls:
                nulls[len(views)] = self.nulls[position]
            views.append(marginal)
        return replace(self, blocks=tuple(views), nulls=nulls, extent=self.extent.select(columns))

    # The summary

    def describe(self) -> list[str]:
        """Return lines that say what carries the prediction."""
        return describe_views(self.blocks, self.shares, self.schema, self.classes, self.tuned_on)

    def warnings(self) -> list[str]:
        """Return any model's warnings, and one more if a new fit would do better."""
        warnings = super().warnings()
        if self.specification.half_life or not self.weights.any():
            return warnings
        wanted = self.rows_for_tuning(self.weights, self.n_rows)
        return [*warnings, *advice_to_refit(self.record, wanted, self.classes, self.n_rows)]
