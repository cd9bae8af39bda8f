"""A merged model: a mixture of tuned ones, each answering for the rows that are like its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations
from operator import add
from typing import Any, Self, cast

import numpy as np

from posteriori.kernels.bayes import log_posteriors
from posteriori.model.blocks.base import Block, Scorer, counted
from posteriori.model.blocks.categorical import CategoricalBlock
from posteriori.model.blocks.mixture import MixtureBlock
from posteriori.model.blocks.text import TextBlock
from posteriori.model.blocks.vocabulary import Frequencies
from posteriori.model.fading import FadingModel
from posteriori.model.model import Model
from posteriori.model.prediction import by_rows
from posteriori.model.rule import DecisionRule
from posteriori.model.specification import Specification
from posteriori.model.tuned import TunedModel
from posteriori.statistics.scatter import reciprocal
from posteriori.tables.batch import Array, Batch
from posteriori.tables.levels import unite
from posteriori.tables.schema import Kind

# Sites differ if their class means lie this many times farther apart, squared, than chance would
# put them, and at least this many variances in some column.
_BEYOND_CHANCE, _LEAST_SHIFT = 12.0, 0.1
_TEXT_WEIGHT = 0.5  # Since the words of a text are not independent.


@dataclass(frozen=True, kw_only=True)
class Sites(FadingModel):
    """P(class | x) = sum over sites of P(site | x) P(class | x, site). All have every class."""

    members: tuple[TunedModel, ...]

    @staticmethod
    def of(sites: Sequence[TunedModel]) -> "TunedModel | Sites":
        first, *others = sites
        if not others:
            return first
        sites = aligned(sites)
        return Sites(
            first.specification,
            first.schema,
            first.rule,
            tuple(view for site in sites for view in site.blocks),
            sites[0].classes,
            reduce(add, (site.sizes for site in sites)),
            reduce(add, (site.weights for site in sites)),
            extent=reduce(add, (site.extent for site in sites)),
            members=tuple(sites),
        )

    @property
    def sites(self) -> list[Model]:
        settings: Any = {
            "specification": self.specification,
            "schema": self.schema,
            "rule": self.rule,
        }
        return [replace(site, **settings) for site in self.members]

    def homes(self, batch: Batch, among: Array) -> Array:
        logs = by_rows(self, batch, self.log_responsibilities(batch), len(self.members))
        return among[logs[:, among].argmax(axis=1)]

    def _each(self, change: Any) -> Self:
        return cast(Self, Sites.of(list(map(change, self.sites))))

    def placed(self, classes: Array, index: Array) -> Self:
        return self._each(lambda site: site.placed(classes, index))

    def scaled(self, factor: float) -> Self:
        return self._each(lambda site: site.scaled(factor))

    def withholding(self, position: int) -> Self:
        if all(site.withholding(position) is site for site in self.members):
            return self
        return self._each(lambda site: site.withholding(position))

    def marginal(self, columns: Array) -> Self:
        return self._each(lambda site: site.marginal(columns))

    def with_classes(self, kept: Array, labels: Array) -> Self:
        sites = [site.with_classes(kept, labels) for site in cast(list[TunedModel], self.sites)]
        return cast(Self, Sites.of([site for site in sites if site.weights.any()]))

    def respecified(self, specification: Specification, rule: DecisionRule) -> Self:
        return self._each(lambda site: site.respecified(specification, rule))

    def warnings(self) -> list[str]:
        """Only the largest site's, since the others' would mostly repeat them."""
        return max(self.sites, key=lambda site: site.n_rows).warnings()

    @cached_property
    def continuous(self) -> MixtureBlock | None:
        """With a component for each class of each site."""
        return _joined(self.members, by_site=False)

    @cached_property
    def gate(self) -> tuple[Block, ...]:
        """Densities of what differs between the sites, with them as classes. Empty if nothing."""
        return tuple(filter(None, (self._numeric_gate, self._categorical_gate)))

    @cached_property
    def _numeric_gate(self) -> MixtureBlock | None:
        differ = any(_numeric_shifts(*pair).any() for pair in combinations(self.members, 2))
        return _joined(self.members, by_site=True) if differ else None

    @cached_property
    def _categorical_gate(self) -> CategoricalBlock | None:
        differ = np.any([_level_shifts(*pair) for pair in combinations(self.members, 2)], axis=0)
        if not differ.any():
            return None
        columns = tuple(map(_by_site, zip(*map(_frequencies, self.members), strict=True)))
        return CategoricalBlock(np.array([1.0, 0.0]), differ * 1.0, 0.0, self._unit / 2, columns)

    @cached_property
    def _text_gates(self) -> list[TextBlock]:
        """Words come in bursts, so no simple test tells whether they differ. They always count."""
        texts = [cast(list[TextBlock], _views_of(site, Kind.TEXT)) for site in self.members]
        words = (_by_site([view.words for view in views]) for views in zip(*texts, strict=True))
        weights = np.array([_TEXT_WEIGHT])
        return [
            TextBlock(weights, view.position, self._unit, each)
            for view, each in zip(texts[0], words, strict=True)
        ]

    @property
    def _unit(self) -> float:
        """The weight of a row."""
        return float(self.weights.sum() / self.sizes.sum())

    @property
    def density(self) -> tuple[Block, ...]:
        return self.members[0].density

    @cached_property
    def levels(self) -> dict[str, Array]:
        return {
            name: reduce(lambda a, b: unite(a, b)[0], (site.levels[name] for site in self.members))
            for name in self.members[0].levels
        }

    @cached_property
    def log_shares(self) -> Array:
        """(sites, classes): each class's share of a site, and last the site's share of all."""
        weights = np.array([site.weights for site in self.members])
        totals = weights.sum(axis=1, keepdims=True)
        with np.errstate(divide="ignore"):
            return np.log(np.hstack([weights * reciprocal(totals), totals / totals.sum()]))

    @cached_property
    def log_references(self) -> Array:
        """(sites, classes): the mix of classes that a site's likelihoods are measured against.

        A numeric gate tells how likely a row is under each site's own mix. Otherwise the sites
        are compared under one mix: that of the classes which they all have.
        """
        common = self.weights * np.all([site.weights > 0 for site in self.members], axis=0)
        if self._numeric_gate or not common.any():
            return self.log_shares[:, :-1]
        with np.errstate(divide="ignore"):
            return np.tile(np.log(common / common.sum()), (len(self.members), 1))

    def log_responsibilities(self, batch: Batch) -> Scorer:
        """(sites, rows): log P(site | x)."""
        blocks, cleaned = (*self.gate, *self._text_gates), self.prepared(batch)
        scorers = [block.scorer(cleaned, relative=True) for block in blocks]

        def logs(span: slice) -> Array:
            even = np.zeros((len(self.members), span.stop - span.start))
            scores = sum((score(span) for score in scorers), even)
            return _normalised(scores, self.log_shares[:, -1])

        return logs

    def held_scorer(self, batch: Batch, held: Batch, relative: bool) -> Scorer:
        """A class's likelihood is the mean of the sites', weighted by their rows of that class."""
        scorers = [site.held_scorer(batch, site.prepared(batch), True) for site in self.members]
        gate = self.log_responsibilities(batch)
        log_shares = np.log(np.where(self.weights > 0, self.weights / self.weights.sum(), 1))

        def score(span: slice) -> Array:
            ratios = map(_relative, (each(span) for each in scorers), self.log_references)
            joint = map(add, map(add, ratios, gate(span)), self.log_shares[:, :-1, None])
            return np.ascontiguousarray(reduce(np.logaddexp, joint) - log_shares[:, None])

        return score

    def held_contributions(self, batch: Batch, first: Array, second: Array) -> Array:
        """What the choice of site adds is shared out as the sites' own contributions are."""
        span, each = slice(0, len(batch)), np.arange(len(batch))
        pairs = zip(np.exp(self.log_responsibilities(batch)(span)), self.members, strict=True)
        found = sum(
            share[:, None] * site.held_contributions(batch, first, second) for share, site in pairs
        )
        scores = self.held_scorer(batch, batch, True)(span)
        sizes = np.abs(found) + 1e-200
        rest = scores[first, each] - scores[second, each] - np.sum(found, axis=1)
        return found + sizes * (rest / sizes.sum(axis=1))[:, None]

    def class_typicality(self, batch: Batch, contenders: Array | None = None) -> Scorer:
        """The mean of the sites' p-values by their responsibilities, among those with the class."""
        gate = self.log_responsibilities(batch)
        tests = [site.class_typicality(batch) for site in self.members]

        def p_values(span: slice) -> Array:
            logs = gate(span)[:, None] + self.log_has_class[..., None]
            shares = np.exp(logs - np.logaddexp.reduce(logs, axis=0))
            return (shares * [test(span) for test in tests]).sum(axis=0).clip(0, 1)

        return p_values

    @cached_property
    def log_has_class(self) -> Array:
        """(sites, classes): 0, or -inf where a site lacks a class that another has."""
        has_class = np.array([site.weights > 0 for site in self.members]) | (self.weights == 0)
        return np.where(has_class, 0.0, -np.inf)

    def draw(self, labels: Array, random: np.random.Generator) -> dict[str, Array]:
        bounds = np.cumsum([site.weights for site in self.members], axis=0)[:, labels]
        homes = (bounds < random.random(len(labels)) * bounds[-1]).sum(axis=0)
        parts = [site.draw(labels[homes == s], random) for s, site in enumerate(self.members)]
        order = np.argsort(np.argsort(homes, kind="stable"))
        names = (name for name in parts[0] if all(name in part for part in parts))
        return {name: np.concatenate([part[name] for part in parts])[order] for name in names}

    def describe(self) -> list[str]:
        gated = self.gate or self._text_gates
        how = "each answering for rows like its own" if gated else "whose answers are averaged"
        lines = [f"A merger of {len(self.members)} models, {how}."]
        for number, site in enumerate(self.members, 1):
            lines.append(f"Model {number}, of {counted(int(site.sizes.sum()), 'row')}:")
            lines += [f"  {line}" for line in site.describe()]
        return lines


def aligned(sites: Sequence[TunedModel]) -> list[TunedModel]:
    """Each with the classes of all."""
    classes = reduce(lambda a, b: unite(a, b)[0], (site.classes for site in sites))
    return [site.placed(classes, unite(classes, site.classes)[2]) for site in sites]


def distance(first: TunedModel, second: TunedModel) -> float:
    """How far apart their class means are, squared and in variances; 0 if that may be chance."""
    return float(_numeric_shifts(first, second).sum() + _level_shifts(first, second).sum())


def _numeric_shifts(first: TunedModel, second: TunedModel) -> Array:
    if not (both := _joined([first, second], by_site=True)):
        return np.empty(0)
    moments, count = both.moments, len(first.classes)
    rows = moments.sizes[:, None] * moments.counts * reciprocal(moments.weights)[:, None]
    precisions = reciprocal(moments.covariances(pooled=True).diagonals()[0] + 1e-6)
    shifts = (moments.means[:count] - moments.means[count:]) ** 2 * precisions
    return _beyond_chance(shifts, rows[:count], rows[count:])


def _level_shifts(first: TunedModel, second: TunedModel) -> Array:
    """Chi-square distances between the shares of each categorical column's levels."""
    count, found = len(first.classes), []
    scales = np.concatenate([site.sizes * reciprocal(site.weights) for site in (first, second)])
    own, other = np.arange(2 * count).reshape(2, count)
    for ours, theirs in zip(_frequencies(first), _frequencies(second), strict=True):
        both = ours.placed(own, 2 * count) + theirs.placed(other, 2 * count)
        counts = (both.counts * scales[:, None]).reshape(2, count, -1)
        rows, together = counts.sum(axis=2, keepdims=True), counts.sum(axis=0)
        gaps = np.subtract(*counts * reciprocal(rows))
        shifts = (gaps**2 * reciprocal(together) * rows.sum(axis=0)).sum(axis=1)
        found.append([shifts, *rows[..., 0], (np.count_nonzero(together, axis=1) - 1).clip(0)])
    return _beyond_chance(*np.transpose(found, (1, 2, 0))) if found else np.empty(0)


def _beyond_chance(shifts: Array, ours: Array, theirs: Array, freedom: Array | int = 1) -> Array:
    """Each column's mean shift, or 0. All are (classes, columns): two are numbers of rows."""
    evidence = ours * theirs * reciprocal(ours + theirs)
    statistics, expected = (shifts * evidence).sum(axis=0), (freedom * (evidence > 0)).sum(axis=0)
    sizes = statistics * reciprocal(evidence.sum(axis=0))
    clear = statistics > 2 * expected + _BEYOND_CHANCE + 2 * np.log(len(sizes))
    return sizes * (clear & (sizes > _LEAST_SHIFT))


def _views_of(site: TunedModel, kind: Kind) -> list[Block]:
    return [view for view in site.density if view.kinds == (kind,)]


def _frequencies(site: TunedModel) -> list[Frequencies]:
    views = cast(list[CategoricalBlock], _views_of(site, Kind.CATEGORICAL))
    return [column for view in views for column in view.columns]


def _by_site(columns: Sequence[Frequencies]) -> Frequencies:
    """Each site's counts of one column, with the sites as the classes."""
    totals = (Frequencies(column.levels, column.totals[None]) for column in columns)
    return reduce(add, (each.placed(np.array([s]), len(columns)) for s, each in enumerate(totals)))


def _joined(sites: Sequence[TunedModel], by_site: bool) -> MixtureBlock | None:
    views = [site.coarsest for site in sites]
    return MixtureBlock.joining(cast(list[MixtureBlock], views), by_site) if all(views) else None


def _relative(scores: Array, log_shares: Array) -> Array:
    """Log-likelihoods, less that of a mix of the classes."""
    return scores - np.logaddexp.reduce(scores + log_shares[:, None], axis=0)


def _normalised(scores: Array, log_priors: Array) -> Array:
    out = np.empty(scores.shape[::-1])
    log_posteriors(scores, np.ascontiguousarray(log_priors), out)
    return out.T
