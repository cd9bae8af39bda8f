"""A self-tuned model: weighted views, a density model and its null distributions."""

from dataclasses import dataclass, fields, replace
from typing import Self, cast

import numpy as np

from posteriori.densities.extent import UNHEARD_OF, Extent, HeldNumbers
from posteriori.densities.null import ClassNulls, NullDistribution, joint_p_values
from posteriori.kernels.compiler import as_rows
from posteriori.model.blocks.base import Scorer, View
from posteriori.model.blocks.continuous import ContinuousBlock, continuous_among
from posteriori.model.fading import FadingModel
from posteriori.model.model import Model
from posteriori.model.record import TuningRecord
from posteriori.model.rule import DecisionRule
from posteriori.model.specification import Search, Specification
from posteriori.model.state import State, Stored, require
from posteriori.model.wording import counted, listing
from posteriori.statistics.counts import blocks_of
from posteriori.statistics.scatter import reciprocal, spaced
from posteriori.tables.batch import Array, Batch
from posteriori.tables.levels import unite
from posteriori.tables.schema import Kind, Schema

TUNING_ROWS = 20_000  # Tuning on so many takes under a second, which bounds a fit of any length.
_OUTGROWN = 0.75  # The share of a new sample that tuning must have missed for the model to say so.


def capacity(schema: Schema) -> int:
    """The rows in a full tuning sample: fewer of a wide table, to bound its memory."""
    width = len(schema.names) - len(schema.positions(Kind.IGNORED))
    return min(max(2**23 // width, 200), TUNING_ROWS)


def rows_for_tuning(specification: Search, schema: Schema, weights: Array, n_rows: int) -> Array:
    """Return how many rows of each class tuning would see, of so many with these class weights."""
    fading = specification.fading(1)
    worth = n_rows if fading == 1 else (1 - fading**n_rows) / (1 - fading)  # A geometric series.
    return weights * (min(worth, capacity(schema)) / weights.sum())


@dataclass(frozen=True, kw_only=True)
class TunedModel(FadingModel):
    """Its blocks are views, each with its own weights.

    `nulls` goes from the position of each view of the density model, which has one for each
    column, to the null distribution of its surprise.
    """

    specification: Search
    blocks: tuple[View, ...]
    nulls: dict[int, ClassNulls]
    # How far a held-out row's farthest cell lay past `UNHEARD_OF`, on average: among the columns
    # that vary, and among the constant ones. In a sparse table many rows move one of the latter.
    mean_excess: Array
    record: TuningRecord
    derivatives: tuple[Array, Array]  # The gradient and Hessian of held-out loss, by the weights.

    @property
    def density(self) -> tuple[View, ...]:
        return tuple(self.blocks[position] for position in self.nulls)

    @property
    def term_weights(self) -> Array:
        return np.concatenate([view.weights for view in self.blocks])

    def _by_view(self, terms: Array) -> list[Array]:
        return np.split(
            terms, np.cumsum([len(view.weights) for view in self.blocks[:-1]], dtype=int)
        )

    def weighted(self, weights: Array) -> Self:
        return replace(self, blocks=tuple(map(View.weighted, self.blocks, self._by_view(weights))))

    def with_view(self, view: View) -> Self:
        """Return it with one more view, of whose weights nothing is known yet."""
        gradient, hessian = self.derivatives
        n_terms = len(view.weights)
        wider = np.eye(len(gradient) + n_terms)
        wider[:-n_terms, :-n_terms] = hessian
        derivatives = np.append(gradient, np.zeros(n_terms)), wider
        return replace(self, blocks=(*self.blocks, view), derivatives=derivatives)

    def without_last_view(self) -> Self:
        gradient, hessian = self.derivatives
        kept = slice(-len(self.blocks[-1].weights))
        derivatives = gradient[kept], hessian[kept, kept]
        return replace(self, blocks=self.blocks[:-1], derivatives=derivatives)

    @property
    def shares(self) -> Array:
        """(views,): how much of the score's variance between likely classes is due to each."""
        weights = self.term_weights
        parts = np.array(list(map(sum, self._by_view(weights * (self.derivatives[1] @ weights)))))
        return parts.clip(0) * reciprocal(parts.clip(0).sum())

    @property
    def coarsest(self) -> ContinuousBlock | None:
        """The density of the numeric columns that depends least on tuning."""
        densities = continuous_among(self.blocks)
        return next((each for each in densities if each.is_coarsest), self.continuous)

    def scaled(self, factor: float) -> Self:
        if factor == 1:
            return self
        gradient, hessian = self.derivatives
        derivatives = factor * gradient, factor * hessian + (1 - factor) * np.eye(len(gradient))
        nulls = {position: each.scaled(factor) for position, each in self.nulls.items()}
        return replace(
            super().scaled(factor),
            derivatives=derivatives,
            nulls=nulls,
            record=self.record.scaled(factor),
        )

    def placed(self, classes: Array, index: Array) -> Self:
        if (model := super().placed(classes, index)) is self:
            return self
        nulls = {
            position: replace(each, sums=spaced(each.sums.T, index, len(classes)).T)
            for position, each in self.nulls.items()
        }
        record = replace(self.record, rows=spaced(self.record.rows, index, len(classes)))
        return replace(model, nulls=nulls, record=record)

    def with_classes(self, kept: Array, labels: Array) -> Self:
        nulls = {at: replace(each, sums=each.sums[:, kept]) for at, each in self.nulls.items()}
        record = replace(self.record, rows=self.record.rows[kept])
        return replace(super().with_classes(kept, labels), nulls=nulls, record=record)

    @property
    def tuned_on(self) -> float:
        """The rows that its structure was chosen on."""
        return float(self.record.rows.sum())

    def rows_for_tuning(self, weights: Array, n_rows: int) -> Array:
        return rows_for_tuning(self.specification, self.schema, weights, n_rows)

    def __add__(self, other: Model) -> Self:
        assert isinstance(other, TunedModel)
        classes, ours, _ = unite(self.classes, other.classes)
        total = Model.__add__(self.placed(classes, ours), other)
        return replace(total, extent=self.extent + other.extent)

    def summarise_span(self, batch: Batch, expect: bool) -> Self | None:
        if not (found := super().summarise_span(self.prepared(batch, training=True), expect)):
            return None
        extent = self.extent
        for span in blocks_of(batch.numeric):
            rows = as_rows(batch.numeric[span])
            if batch.weights is not None and not batch.weights[span].all():
                rows = rows[batch.weights[span] > 0]
            extent = extent.covering(rows)
        return replace(found, extent=extent)

    def held_scorer(self, batch: Batch, held: Batch, relative: bool) -> Scorer:
        return Model.scorer(self, held, relative)

    def held_contributions(self, batch: Batch, first: Array, second: Array) -> Array:
        return Model.contributions(self, self.prepared(batch), first, second)

    def class_typicality(self, batch: Batch, contenders: Array | None = None) -> Scorer:
        numbers = HeldNumbers(batch.numeric, self.extent, margin=np.inf)
        surprises = [view.surprise(replace(batch, numeric=numbers)) for view in self.density]
        shares = np.array([view.novelty_share for view in self.density])[:, None, None]

        def p_values(span: slice) -> Array:
            found = np.array([each(span) for each in surprises])
            alone = np.array(list(map(ClassNulls.p_values, self.nulls.values(), found)))
            joint = joint_p_values(alone, shares * (found > -np.inf))
            # One far cell can be lost among many. Markov's inequality bounds its chance.
            (beyond,) = (numbers.read(span).excess > UNHEARD_OF).nonzero()
            excess = self.extent.excess(as_rows(batch.numeric[span])[beyond]) - UNHEARD_OF
            bounds = (self.mean_excesses / excess.clip(1e-200)).min(axis=1, initial=1)
            joint[:, beyond] = np.minimum(joint[:, beyond], bounds)
            return joint

        return p_values

    @property
    def mean_excesses(self) -> Array:
        """(numeric columns,): the `mean_excess` that goes for each."""
        return self.mean_excess[self.extent.is_constant * 1]

    def draw(self, labels: Array, random: np.random.Generator) -> dict[str, Array]:
        drawn = super().draw(labels, random)
        if names := self.schema.names_of(Kind.NUMERIC):
            numbers = self.extent.expand(np.column_stack([drawn[name] for name in names]))
            drawn |= dict(zip(names, numbers.T, strict=True))
        return drawn

    def marginal(self, columns: Array) -> Self:
        views = [view.marginal(columns) for view in self.blocks]
        kept = [position for position, view in enumerate(views) if view]
        return replace(
            self,
            blocks=tuple(filter(None, views)),
            nulls={kept.index(p): null for p, null in self.nulls.items() if p in kept},
            extent=self.extent.select(columns),
        )

    def respecified(self, specification: Specification, rule: DecisionRule) -> Self:
        for name in ("covariance", "components"):
            if getattr(specification, name) != getattr(self.specification, name):
                raise ValueError(f"{name} cannot change between batches. Call fit to start again.")
        changed = {name: getattr(specification, name) for name in ("half_life", "keep_rows")}
        if rule == self.rule and changed.items() <= self.specification.parameters.items():
            return self
        return replace(self, specification=replace(self.specification, **changed), rule=rule)

    def describe(self) -> list[str]:
        percents = np.floor(100 * (shares := self.shares)).astype(int)
        percents[np.argsort(percents - 100 * shares)[: 100 - percents.sum()]] += shares.any()
        lines = [
            f"What carries the prediction, as tuned on {counted(round(self.tuned_on), 'row')}:"
        ]
        for v in np.argsort(-shares, kind="stable"):
            if self.blocks[v].is_scored:
                first, *others = self.blocks[v].describe(self.schema, self.classes)
                lines += [f"{percents[v]:4}%  {first}", *(f"       {line}" for line in others)]
        if not shares.any():
            lines.append("       Nothing: no column tells the classes apart, so the priors decide.")
        if self.schema.positions(Kind.NUMERIC):
            lines.append("A number far beyond its column's training range is discounted.")
        return lines

    def warnings(self) -> list[str]:
        """With a word on why a new fit would do better, if it would."""
        if self.specification.half_life or not self.weights.any():
            return super().warnings()
        wanted = self.rows_for_tuning(self.weights, self.n_rows)
        untuned = self.classes[(wanted > 0) & (self.record.rows == 0)]
        if len(untuned):
            cause = f"Its views were chosen without class {listing(untuned)}"
        elif self.record.share_unseen(wanted) > _OUTGROWN:
            cause = f"Its views were chosen on {self.tuned_on:,.0f} of its {self.n_rows:,} rows"
        elif self.record.is_doing_worse:
            cause = (
                f"Its latest rows are unlike those that its views were chosen on, with a log loss "
                f"of {self.record.later_loss:.3f} for {self.record.loss:.3f}"
            )
        else:
            return super().warnings()
        advice = "A new fit on all the rows, or keep_rows, would probably predict better."
        return [*super().warnings(), f"{cause}. {advice}"]

    def tuning_state(self) -> Stored:
        return {
            "record": self.record.state(),
            "body": self.extent.body,
            "range": np.nan_to_num(self.extent.range),
            "has_range": np.isfinite(self.extent.range[0]).astype(np.int8),
            "mean_excess": self.mean_excess,
            "gradient": self.derivatives[0],
            "hessian": self.derivatives[1],
            "density": [{"view": at} | _nulls_state(each) for at, each in self.nulls.items()],
        }

    @staticmethod
    def restore(untuned: Model, state: State) -> "TunedModel":
        """Return the model of these blocks and classes, with the tuning that was stored."""
        nulls = {each.value("view", int): _restore_nulls(each) for each in state.parts("density")}
        require(nulls and set(nulls) <= set(range(len(untuned.blocks))), "density")
        n_terms = sum(len(cast(View, view).weights) for view in untuned.blocks)
        has_range = state.integers("has_range", "numeric", below=2)
        ends = np.where(has_range, state.floats("range", 2, "numeric"), np.nan)
        return TunedModel(
            **{each.name: getattr(untuned, each.name) for each in fields(untuned)},
            nulls=nulls,
            extent=Extent(state.floats("body", 2, "numeric"), ends),
            mean_excess=state.floats("mean_excess", 2, least=0),
            record=TuningRecord.restore(state.part("record")),
            derivatives=(
                state.floats("gradient", n_terms),
                state.floats("hessian", n_terms, n_terms),
            ),
        )


def _nulls_state(nulls: ClassNulls) -> Stored:
    shape = nulls.shape and {
        "surprises": nulls.shape.surprises,
        "shares": nulls.shape.shares,
        "tail": nulls.shape.tail,
        "rows": nulls.shape.rows,
        "blur": nulls.shape.blur,
    }
    return {"null": shape, "sums": nulls.sums}


def _restore_nulls(state: State) -> ClassNulls:
    sums = state.floats("sums", 3, "classes")
    if "null" not in state:
        return ClassNulls(None, sums)
    null = state.part("null")
    surprises = null.floats("surprises", "knots")
    shares = null.floats("shares", "knots", least=0)
    require(len(surprises) and (np.diff(surprises) >= 0).all(), "surprises")
    shape = NullDistribution(surprises, shares, *map(null.number, ("tail", "rows", "blur")))
    return ClassNulls(shape, sums)
