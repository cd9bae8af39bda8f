"""A view of some numeric columns: each class as a mixture, perhaps after a transform."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property, partial, reduce
from operator import add, iadd
from typing import Any, Self

import numpy as np

from posteriori.densities.attribution import Marginal
from posteriori.densities.gaussians import Gaussians
from posteriori.densities.mixture import (
    GAUSSIAN,
    POOLED,
    Components,
    Regularisation,
    log_constants,
    student,
)
from posteriori.densities.transform import Transform
from posteriori.kernels.compiler import UNWEIGHTED, as_rows
from posteriori.kernels.counts import add_dense
from posteriori.kernels.threads import spans
from posteriori.kernels.warp import FARTHEST
from posteriori.model.blocks.base import Scorer, View
from posteriori.model.blocks.continuous import (
    ContinuousBlock,
    count_parameters,
    moments_state,
    restore_moments,
    restore_repeated,
    without_repeats,
)
from posteriori.model.state import State, Stored, require
from posteriori.model.wording import counted
from posteriori.statistics.clusters import assign, k_means, regrouped, restructured
from posteriori.statistics.moments import Moments, Structure, measure
from posteriori.statistics.scatter import reciprocal, spaced
from posteriori.tables.batch import Array, Batch
from posteriori.tables.schema import Kind, Schema

_COST_OF_A_LOG = 40  # It takes as long as about this many multiplications.
_MOST_HEAVY_DOF = 100  # With more degrees of freedom, tails are as good as Gaussian.
# If no column lacks a larger share of its cells, EM would move covariances less than the ridge
# does. A wider table has a larger ridge.
_FEW_GAPS = 0.002
_FEW_GAPS_FOR_EACH_COLUMN = 0.0005
# A round of EM takes the cube of a row's gaps. With more, covariances rest on the observed pairs.
_MOST_GAPS_A_ROW = 20


@dataclass(frozen=True)
class MixtureBlock(View, ContinuousBlock):
    """A term for each regularisation of the same moments. As a density it is the first of them.

    A row joins the component of the nearest of its class's `centres`. These never move, so
    statistics add up exactly.
    """

    tag = "mixture"
    regularisations: tuple[Regularisation, ...]
    width: int  # Of all the numeric columns.
    columns: Array  # Those that it reads.
    transform: Transform
    max_components: int
    centres: Array
    owners: Array  # The class of each component, in order.
    moments: Moments
    gaps: Array | float = 0.0  # (components, columns): the rows that lacked each cell.
    # The weight of an independent row of each class. Without it, each row is one.
    units: Array = field(default_factory=lambda: UNWEIGHTED)

    def summarise(self, batch: Batch, labels: Array, n_classes: int, expect: bool = False) -> Self:
        def of_span(span: slice) -> Any:
            rows = self.scaled_rows(batch.numeric[span])
            chosen = assign(rows, labels[span], self.centres, self.owners, n_classes)
            return self.measured(
                rows, chosen, None if batch.weights is None else batch.weights[span], expect
            )

        # Adding two matrices should cost less than filling one, within a bound on memory.
        size = max(2**20 // self.width, min(4 * self.width, 2**23 // self.width), 256)
        total: Self = reduce(add, map(of_span, spans(len(batch), size)))
        return total

    def expected(self, batch: Batch, labels: Array, n_classes: int) -> Self:
        return self.summarise(batch, labels, n_classes, expect=True)

    def measured(
        self, rows: Array, chosen: Array, weights: Array | None, expect: bool = False
    ) -> Self:
        """With the statistics of transformed rows, each in its `chosen` component."""
        count, gaps = len(self.owners), np.zeros(self.centres.shape)
        if expect:
            moments = self.em_parameters.moments(rows, chosen, weights)
        else:
            moments = measure(rows, chosen, weights, count, self.moments.structure)
        totals = np.bincount(chosen, weights, count)
        if len(self.units):
            sizes = totals / self.units[self.owners]
            complete = sizes * (moments.complete / np.maximum(moments.sizes, 1))
            moments = replace(moments, sizes=sizes, complete=complete)
        if expect or moments.has_gaps or not moments.counts.all():
            add_dense(
                np.isnan(rows) * 1.0, chosen, UNWEIGHTED if weights is None else weights, gaps
            )
            gaps *= (moments.sizes * reciprocal(totals))[:, None]
        return replace(self, moments=moments, gaps=gaps)

    @property
    def needs_em(self) -> bool:
        if not super().needs_em:
            return False
        shares = np.sum(self.gaps + 0 * self.centres, axis=0) / self.moments.sizes.sum()
        is_material = shares.max() > max(_FEW_GAPS, _FEW_GAPS_FOR_EACH_COLUMN * len(shares))
        return bool(is_material and shares.sum() <= _MOST_GAPS_A_ROW)

    def scaled_rows(self, numbers: Any) -> Array:
        rows = as_rows(numbers)
        return self.transform(rows if len(self.columns) == self.width else rows[:, self.columns])

    def positions(self, schema: Schema) -> list[int]:
        numeric = schema.positions(Kind.NUMERIC)
        return [numeric[j] for j in self.columns]

    def __add__(self, other: Self) -> Self:
        return replace(self, moments=self.moments + other.moments, gaps=self.gaps + other.gaps)

    def with_classes(self, kept: Array) -> Self:
        by_class = [np.flatnonzero(self.owners == k) for k in kept]
        own = np.concatenate(by_class)
        return replace(
            self,
            centres=self.centres[own],
            owners=np.arange(len(kept)).repeat(list(map(len, by_class))),
            moments=self.moments.of_groups(own),
            gaps=(self.gaps + 0 * self.centres)[own],
            units=self.units[kept] if len(self.units) else self.units,
        )

    def scaled(self, factor: float) -> Self:
        return replace(self, moments=self.moments.scaled(factor), gaps=self.gaps * factor)

    @property
    def is_coarsest(self) -> bool:
        is_whole = len(self.columns) == self.width
        return is_whole and self.max_components == 1 and not self.transform.asinh

    @classmethod
    def joining(cls, views: Sequence[Self], by_view: bool) -> Self:
        """A density with a component for each class of each view. Its classes are theirs or, if
        `by_view`, the views."""
        first, count = views[0], views[0].components.n_classes
        transform = replace(first.transform, asinh=False)
        structures = {view.moments.structure for view in views}
        structure = next(
            s for s in (Structure.DIAGONAL, Structure.SHARED, Structure.FULL) if s in structures
        )
        owners = np.arange(count * len(views)) // (count if by_view else len(views))
        parts = (
            regrouped(
                restructured(transform.convert(view.moments, view.transform), structure),
                view.owners + v * count if by_view else view.owners * len(views) + v,
                len(owners),
            )
            for v, view in enumerate(views)
        )
        moments, diagonal = reduce(add, parts), structure is Structure.DIAGONAL
        regularisation = Regularisation(2.0 + first.width, 0.01, 30.0, diagonal)
        settings = np.ones(1), (regularisation,), first.width, first.columns, transform, count
        return cls(*settings, moments.means, owners, moments)

    def placed(self, index: Array, n_classes: int) -> Self:
        new, units = np.setdiff1d(np.arange(n_classes), index), self.units
        if len(units):
            units = np.full(n_classes, np.median(units))
            units[index] = self.units
        moved = replace(self, owners=index[self.owners], units=units)
        return moved._with_centres(np.zeros((len(new), len(self.columns))), new)

    def _with_centres(self, centres: Array, owners: Array) -> Self:
        """With more components, which are empty."""
        joined = np.concatenate([self.owners, owners])
        order = np.argsort(joined, kind="stable")
        ours = np.argsort(order)[: len(self.owners)]
        return replace(
            self,
            centres=np.vstack([self.centres, centres])[order],
            owners=joined[order],
            moments=self.moments.placed(ours, len(joined)),
            gaps=spaced(self.gaps + 0 * self.centres, ours, len(joined)),
        )

    def rescaled(self, units: Array) -> Self:
        return replace(self, units=units)

    def seeded(self, batch: Batch, labels: Array, new: Array, seed: int) -> Self:
        block, rows, random = self, self.scaled_rows(batch.numeric), np.random.default_rng(seed)
        for k in new:
            first, *more = k_means(rows[labels == k], self.max_components, random)
            centres = np.where((block.owners == k)[:, None], first, block.centres)
            added = np.reshape(more, (-1, len(first))), np.full(len(more), k)
            block = replace(block, centres=centres)._with_centres(*added)
        return block

    def pooled_with(self, others: Sequence[View], share: float) -> Self:
        """The most similar view's components stay whole if there is room, or join the nearest."""
        structure = self.moments.structure

        def unlikeness(donor: Self) -> tuple[bool, bool, float]:
            return (
                donor.moments.structure is not structure,
                donor.transform.asinh != self.transform.asinh,
                abs(np.log(donor.max_components / self.max_components)),
            )

        donors = [
            v
            for v in others
            if isinstance(v, type(self)) and np.isin(self.columns, v.columns).all()
        ]
        if not donors:
            return super().pooled_with(others, share)
        donor = min(donors, key=unlikeness).marginal(self.columns)
        assert donor is not None
        moments = restructured(self.transform.convert(donor.moments, donor.transform), structure)
        means, view = np.where(moments.counts > 0, moments.means, np.nan), self
        used = moments.sizes > 0
        if np.bincount(np.r_[self.owners, donor.owners[used]]).max() < 2 * self.max_components:
            view = self._with_centres(np.nan_to_num(means[used]), donor.owners[used])
        chosen = assign(means, donor.owners, view.centres, view.owners, self.components.n_classes)
        gaps = np.zeros(view.centres.shape)
        np.add.at(gaps, chosen, donor.gaps)
        return view + replace(view, moments=regrouped(moments, chosen, len(gaps)), gaps=gaps)

    @cached_property
    def components(self) -> Components:
        return Components(self.moments, self.gaps, self.owners, int(self.owners[-1]) + 1)

    @cached_property
    def gaussians(self) -> Gaussians:
        """The components' means and scale matrices, after the transform."""
        return self.components.gaussians(self.regularisations[0])

    @property
    def class_shares(self) -> tuple[Array, Array]:
        return self.owners, np.exp(self.components.log_shares)

    @property
    def unweighted(self) -> Self:
        return self._only(0, 1.0)

    def _only(self, term: int, weight: float) -> Self:
        only = replace(
            self, weights=np.array([weight]), regularisations=(self.regularisations[term],)
        )
        vars(only)["components"] = self.components  # With all that was derived from them.
        return only

    @cached_property
    def weighted_terms(self) -> list[Self]:
        """A view of one term for each that has any weight."""
        return [self._only(term, weight) for term, weight in enumerate(self.weights) if weight]

    def relative_densities(
        self, rows: Array, chosen: Iterable[Regularisation] | None = None, linear: bool = True
    ) -> Iterator[Array]:
        """(classes, rows) for each regularisation, without what all classes have in common.

        That is `log_constants`, and more where the score is allowed to be `linear` in the row.
        """
        gaussians = None
        for regularisation in chosen or self.regularisations:
            if linear and self._is_linear(regularisation):
                yield self.components.gaussians(regularisation).discriminants(rows)
                continue
            if (needed := self.components.gaussians(regularisation)) is not gaussians:
                gaussians, distances = needed, needed.distances(rows)
            yield self.components.relative_densities(distances, regularisation.dof)

    def _is_linear(self, regularisation: Regularisation) -> bool:
        is_shared = regularisation.pooling >= POOLED and self.max_components == 1
        return (
            is_shared and regularisation.dof >= GAUSSIAN and len(self.owners) == self.owners[-1] + 1
        )

    def terms(self, batch: Batch) -> Iterator[Array]:
        return self.relative_densities(self.scaled_rows(batch.numeric[:]))

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        terms = self.weighted_terms or [self._only(0, 0.0)]
        chosen = [term.regularisations[0] for term in terms]

        def score(span: slice) -> Array:
            numbers = as_rows(batch.numeric[span])
            parts = list(self.relative_densities(self.scaled_rows(numbers), chosen, relative))
            for part, term in zip(parts, terms, strict=True):
                if not relative:
                    slopes = self.transform.log_slopes(numbers[:, self.columns])[
                        :, self.components.columns
                    ]
                    part += log_constants(
                        (slopes == slopes).sum(axis=1), term.regularisations[0].dof
                    )
                    part += np.nansum(slopes, axis=1)
                part *= term.weights
            return reduce(iadd, parts)

        return score

    def contributions(self, batch: Batch, first: Array, second: Array) -> Array:
        parts = (
            ContinuousBlock.contributions(t, batch, first, second) for t in self.weighted_terms
        )
        return sum(parts, np.zeros((len(batch), len(self.columns))))

    def _cell_scores(self, marginal: Marginal, k: int, cells: Array) -> Array:
        log_shares = self.components.log_shares
        own = np.flatnonzero((self.owners == k) & (log_shares > -np.inf))
        parts = zip(*(marginal.squares(g, cells) for g in own.tolist()), strict=True)
        squares, log_dets = map(np.array, parts)
        squared, dims = squares.sum(axis=2).clip(1e-200), np.array([cells.shape[1] * 1.0])
        mix = partial(student, squared, dims, self.regularisations[0].dof)
        offsets = log_shares[own, None] - 0.5 * log_dets.sum(axis=1, keepdims=True)
        tails, (density,) = mix(0 * offsets, np.arange(len(own)) + 1), mix(offsets, [len(own)])
        # Student's tails discount the whole distance, and so every cell's part of it alike.
        scores = (tails / squared)[..., None] * squares - 0.5 * log_dets[:, None]
        belief = np.exp(tails + offsets - density)
        expected = np.einsum("cr,crj->rj", belief / belief.sum(axis=0), scores)
        # What remains is the price of picking a cluster. It falls to the cells that do the picking.
        sway, rest = np.ptp(scores, axis=0) + 1e-200, density - expected.sum(axis=1)
        return self.weights * (expected + rest[:, None] * (sway / sway.sum(axis=1, keepdims=True)))

    def marginal(self, columns: Array) -> Self | None:
        if not len(shared := np.flatnonzero(np.isin(columns, self.columns))):
            return None
        own = np.searchsorted(self.columns, columns[shared])
        return replace(
            self,
            width=len(columns),
            columns=shared,
            transform=self.transform.select(own),
            centres=self.centres.take(own, axis=1),
            moments=self.moments.select(own),
            gaps=(self.gaps + 0 * self.centres)[:, own],
        )

    def projection(self, directions: Array, origin: Any = 0) -> Self:
        moments, ones = self._projected_moments(directions, origin), np.ones(len(directions))
        return replace(
            self,
            weights=ones[:1],
            regularisations=(Regularisation(1e-12, 1e-12, self.regularisations[0].dof),),
            width=len(ones),
            columns=np.arange(len(ones)),
            transform=Transform(0 * ones, ones, False, ones),
            centres=moments.means,
            moments=moments,
            gaps=0.0,
        )

    def least_by_class(self, squared: Array) -> Array:
        """From (components, rows) squared distances to each class's nearest that has rows."""
        occupied = self.moments.sizes[:, None] > 0
        starts = np.r_[0, self.components.ends[:-1]]
        return np.minimum.reduceat(np.where(occupied, squared, FARTHEST), starts)

    def z_scores(self, squared: Array, dims: Array) -> Array:
        """Return (classes, rows) surprises, from squared distances over so many observed cells.

        Wilson and Hilferty's cube root lets rows with different gaps be compared.
        """
        roots = np.cbrt(self.least_by_class(squared) / dims.clip(1))
        variance = 2 / 9 / dims.clip(1)
        return np.where(dims > 0, (roots - 1 + variance) / np.sqrt(variance), -np.inf)

    def surprise(self, batch: Batch) -> Scorer:
        def of_span(span: slice) -> Array:
            squared, _, dims = self.gaussians.distances(self.scaled_rows(batch.numeric[span]))
            return self.z_scores(squared, dims)

        return of_span

    def sample(
        self, schema: Schema, labels: Array, random: np.random.Generator
    ) -> dict[str, Array]:
        gaussians, shares = self.gaussians, np.exp(self.components.log_shares)
        chosen = np.empty(len(labels), np.int64)
        for k in np.unique(labels):
            own, rows = np.flatnonzero(self.owners == k), np.flatnonzero(labels == k)
            chosen[rows] = random.choice(own, len(rows), p=shares[own])
        # Gaussian draws, which keep the measured covariance: heavy tails would inflate it, and
        # after the inverse transform would have no variance at all.
        drawn = np.tile(self.moments.overall()[0], (len(labels), 1))
        drawn[:, gaussians.columns] = gaussians.means[chosen] + gaussians.residuals(chosen, random)
        names = (schema.names[position] for position in self.positions(schema))
        return dict(zip(names, self.transform.inverse(drawn).T, strict=True))

    @property
    def effort(self) -> int:
        return max([self.width, *(term.gaussians.effort for term in self.weighted_terms)])

    @property
    def n_parameters(self) -> int:
        count, width = len(self.owners), len(self.components.columns)
        shapes = {self._structure(t.regularisations[0]) for t in self.weighted_terms}
        most = max((count_parameters(shape, count, width) for shape in shapes), default=0)
        return most + count - self.components.n_classes

    def cost(self, regularisation: Regularisation, width: int) -> int:
        """Return roughly the multiplications that one row takes, if `width` columns vary."""
        count = len(self.owners)
        if self._is_linear(regularisation):
            return int((count + _COST_OF_A_LOG * self.transform.asinh) * width)
        logarithms = count + width * self.transform.asinh
        products = count_parameters(self._structure(regularisation), count, width)
        return int(products + _COST_OF_A_LOG * logarithms)

    def _structure(self, regularisation: Regularisation) -> Structure:
        if regularisation.diagonal:
            return Structure.DIAGONAL
        return Structure.SHARED if regularisation.pooling >= POOLED else self.moments.structure

    def describe(self, schema: Schema, classes: Array) -> list[str]:
        most = int(np.bincount(self.owners).max())
        main = self.regularisations[int(self.weights.argmax())]
        shape = {
            Structure.FULL: "each with its own full covariance",
            Structure.SHARED: "sharing one covariance",
            Structure.DIAGONAL: "with no correlations",
        }[self._structure(main)]
        some = f"{len(self.columns):,} of " * (len(self.columns) < self.width)
        return [
            f"{some}{counted(self.width, 'numeric column')}"
            + (", with long tails pulled in" if self.transform.asinh else "")
            + (f": up to {most} clusters a class, " if most > 1 else ": one cluster a class, ")
            + shape
            + ("." if main.dof > _MOST_HEAVY_DOF else ", allowing for outliers.")
        ]

    def state(self) -> Stored:
        transform = self.transform
        return moments_state(self.moments) | {
            "weights": self.weights,
            "regularisations": np.array([astuple(each) for each in self.regularisations], float),
            "columns": self.columns,
            "transform": np.array([transform.centres, transform.widths, transform.gains]),
            "asinh": transform.asinh,
            "max_components": self.max_components,
            "centres": without_repeats(self.centres),
            "owners": self.owners,
            "gaps": self.gaps if np.any(self.gaps) else None,
            "units": self.units if len(self.units) else None,
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        n_classes, width = state.lengths["classes"], state.lengths.pop("numeric")
        columns = state.integers("columns", "numeric", below=width)
        owners = state.integers("owners", "components", below=n_classes)
        require(len(columns) and (np.diff(columns) > 0).all(), "columns")
        require((np.diff(owners) >= 0).all() and len(np.unique(owners)) == n_classes, "owners")
        centres, widths, gains = state.floats("transform", 3, "numeric")
        settings = state.floats("regularisations", "terms", 4, least=0).tolist()
        return cls(
            state.floats("weights", "terms", least=0),
            tuple(
                Regularisation(pooling, ridge, dof, bool(diagonal))
                for pooling, ridge, dof, diagonal in settings
            ),
            width,
            columns,
            Transform(centres, widths, state.value("asinh", bool), gains),
            state.value("max_components", int),
            restore_repeated(state, "centres", (len(owners), len(columns))),
            owners,
            restore_moments(state, "components"),
            state.floats("gaps", "components", "numeric", least=0) if "gaps" in state else 0.0,
            state.floats("units", "classes", least=1e-300) if "units" in state else UNWEIGHTED,
        )
