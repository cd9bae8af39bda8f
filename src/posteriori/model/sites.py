"""A merged model: a mixture of tuned ones, each answering for the rows that are like its own.

Each of the tuned models is called a *site*. The *gate* is a small classifier whose classes are the
sites. It gives P(site | x), which is the site's *responsibility* for the row x.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations
from operator import add
from typing import Any, Self, cast

import numpy as np

from posteriori.kernels.bayes import log_posteriors
from posteriori.model.blocks.base import Block, Scorer
from posteriori.model.blocks.categorical import CategoricalBlock
from posteriori.model.blocks.mixture import MixtureBlock
from posteriori.model.blocks.text import TextBlock
from posteriori.model.blocks.vocabulary import Frequencies
from posteriori.model.fading import FadingModel, shared_out
from posteriori.model.model import Model
from posteriori.model.prediction import by_rows
from posteriori.model.rule import DecisionRule
from posteriori.model.site_distance import (
    categorical_shifts,
    joined_mixture,
    level_counts,
    numeric_shifts,
)
from posteriori.model.specification import Specification
from posteriori.model.tuned import TunedModel
from posteriori.model.wording import counted
from posteriori.statistics.scatter import reciprocal
from posteriori.tables.batch import Array, Batch
from posteriori.tables.levels import unite
from posteriori.tables.schema import Kind

# In the gate, a text's log-likelihood counts for this much, since its words are not independent.
_TEXT_WEIGHT = 0.5
_GATE_PSEUDO_ROWS = 0.5  # Added to each level of a categorical column, so that none is impossible.


@dataclass(frozen=True, kw_only=True)
class Sites(FadingModel):
    """P(class | x) = sum over sites of P(site | x) P(class | x, site).

    Every site has all the classes, though perhaps no rows of some.
    """

    members: tuple[TunedModel, ...]

    @staticmethod
    def of(sites: Sequence[TunedModel]) -> "TunedModel | Sites":
        """Return the mixture of the sites, with the first's settings. One site stays as it is."""
        if len(sites) == 1:
            return sites[0]
        sites = aligned(sites)
        first = sites[0]
        return Sites(
            specification=first.specification,
            schema=first.schema,
            rule=first.rule,
            blocks=tuple(view for site in sites for view in site.blocks),
            classes=first.classes,
            sizes=reduce(add, (site.sizes for site in sites)),
            weights=reduce(add, (site.weights for site in sites)),
            extent=reduce(add, (site.extent for site in sites)),
            members=tuple(sites),
        )

    @property
    def sites(self) -> list[Model]:
        settings: dict[str, Any] = {
            "specification": self.specification,
            "schema": self.schema,
            "rule": self.rule,
        }
        return [replace(site, **settings) for site in self.members]

    def homes(self, batch: Batch, among: Array) -> Array:
        logs = by_rows(self, batch, self.log_responsibilities(batch), len(self.members))
        return among[logs[:, among].argmax(axis=1)]

    def _with_each(self, change: Callable[[TunedModel], TunedModel]) -> Self:
        """Return the mixture of the sites after each has been changed."""
        sites = cast(list[TunedModel], self.sites)
        return cast(Self, Sites.of([change(site) for site in sites]))

    def placed(self, classes: Array, index: Array) -> Self:
        return self._with_each(lambda site: site.placed(classes, index))

    def scaled(self, factor: float) -> Self:
        return self._with_each(lambda site: site.scaled(factor))

    def withholding(self, position: int) -> Self:
        if all(site.withholding(position) is site for site in self.members):
            return self
        return self._with_each(lambda site: site.withholding(position))

    def marginal(self, columns: Array) -> Self:
        return self._with_each(lambda site: site.marginal(columns))

    def with_classes(self, kept: Array, labels: Array) -> Self:
        sites = [site.with_classes(kept, labels) for site in cast(list[TunedModel], self.sites)]
        return cast(Self, Sites.of([site for site in sites if site.weights.any()]))

    def respecified(self, specification: Specification, rule: DecisionRule) -> Self:
        return self._with_each(lambda site: site.respecified(specification, rule))

    def warnings(self) -> list[str]:
        """Return only the largest site's warnings, since the others' would mostly repeat them."""
        return max(self.sites, key=lambda site: site.n_rows).warnings()

    @property
    def density(self) -> tuple[Block, ...]:
        return self.members[0].density

    @cached_property
    def continuous(self) -> MixtureBlock | None:
        """The density of the numeric columns, with a component for each class of each site."""
        return joined_mixture(self.members, by_site=False)

    @cached_property
    def levels(self) -> dict[str, Array]:
        names = self.members[0].levels
        return {name: _union([site.levels[name] for site in self.members]) for name in names}

    # The gate.

    @cached_property
    def gate(self) -> tuple[Block, ...]:
        """The gate's blocks of numbers and of categories, for each only if the sites differ."""
        blocks = (self._numeric_gate, self._categorical_gate)
        return tuple(block for block in blocks if block is not None)

    @cached_property
    def _numeric_gate(self) -> MixtureBlock | None:
        if any(numeric_shifts(*pair).any() for pair in combinations(self.members, 2)):
            return joined_mixture(self.members, by_site=True)
        return None

    @cached_property
    def _categorical_gate(self) -> CategoricalBlock | None:
        shifts = [categorical_shifts(*pair) for pair in combinations(self.members, 2)]
        differs = np.any(shifts, axis=0)
        if not differs.any():
            return None
        by_column = zip(*map(level_counts, self.members), strict=True)
        return CategoricalBlock(
            weights=np.array([1.0, 0.0]),  # Only the columns that differ count.
            factors=differs.astype(np.float64),
            alpha=0.0,
            pseudo_rows=_GATE_PSEUDO_ROWS * self._row_weight,
            columns=tuple(map(_with_sites_as_classes, by_column)),
        )

    @cached_property
    def _text_gates(self) -> list[TextBlock]:
        """The gate's block for each text column.

        Words come in bursts, so no simple test tells whether they differ. They always count.
        """
        return [
            TextBlock(
                weights=np.array([_TEXT_WEIGHT]),
                position=views[0].position,
                alpha=self._row_weight,
                words=_with_sites_as_classes([view.words for view in views]),
            )
            for views in zip(*map(_text_views, self.members), strict=True)
        ]

    @property
    def _row_weight(self) -> float:
        """The mean weight of a row."""
        return float(self.weights.sum() / self.sizes.sum())

    def log_responsibilities(self, batch: Batch) -> Scorer:
        """Return (sites, rows) log P(site | x)."""
        held = self.prepared(batch)
        scorers = [block.scorer(held, relative=True) for block in (*self.gate, *self._text_gates)]

        def log_responsibilities(span: slice) -> Array:
            n_rows = span.stop - span.start
            scores = np.zeros((len(self.members), n_rows))
            for score in scorers:
                scores += score(span)
            out = np.empty((n_rows, len(self.members)))
            log_posteriors(scores, self.log_site_shares, out)
            return out.T

        return log_responsibilities

    # The shares of sites and classes.

    @cached_property
    def _site_weights(self) -> Array:
        """(sites, classes): the total weight of rows."""
        return np.array([site.weights for site in self.members])

    @cached_property
    def log_site_shares(self) -> Array:
        """(sites,): log P(site)."""
        totals = self._site_weights.sum(axis=1)
        return _log(totals / totals.sum())

    @cached_property
    def log_class_shares(self) -> Array:
        """(sites, classes): log P(class | site)."""
        totals = self._site_weights.sum(axis=1, keepdims=True)
        return _log(self._site_weights * reciprocal(totals))

    @cached_property
    def log_overall_shares(self) -> Array:
        """(classes,): log P(class) over all sites, or 0 for a class without rows."""
        return np.log(np.where(self.weights > 0, self.weights / self.weights.sum(), 1))

    @cached_property
    def log_references(self) -> Array:
        """(sites, classes): the mix of classes that a site's likelihoods are measured against.

        A numeric gate tells how likely a row is under each site's own mix. Otherwise the sites
        are compared under one mix: that of the classes which they all have.
        """
        is_everywhere = (self._site_weights > 0).all(axis=0)
        if self._numeric_gate or not is_everywhere.any():
            return self.log_class_shares
        common = np.where(is_everywhere, self.weights, 0.0)
        return np.tile(_log(common / common.sum()), (len(self.members), 1))

    @cached_property
    def log_has_class(self) -> Array:
        """(sites, classes): 0, or -inf where a site lacks a class that another has."""
        has_class = (self._site_weights > 0) | (self.weights == 0)
        return np.where(has_class, 0.0, -np.inf)

    # What the mixture answers.

    def held_scorer(self, batch: Batch, held: Batch, relative: bool) -> Scorer:
        """Return the log of P(x | class) / P(x), from a sum over the sites s.

        Each term is P(x | class, s) / P(x | s) * P(s | x) * P(class | s) / P(class). The first
        ratio is all that a site can tell, since its scores are known only up to a common term.
        """
        scorers = [
            site.held_scorer(batch, site.prepared(batch), relative=True) for site in self.members
        ]
        gate = self.log_responsibilities(batch)

        def score(span: slice) -> Array:
            log_responsibilities = gate(span)
            terms = []
            for s, site_score in enumerate(scorers):
                scores = site_score(span)
                log_evidence = np.logaddexp.reduce(scores + self.log_references[s, :, None], axis=0)
                log_ratios = scores - log_evidence
                terms.append(
                    log_ratios + log_responsibilities[s] + self.log_class_shares[s, :, None]
                )
            total = reduce(np.logaddexp, terms)
            return np.ascontiguousarray(total - self.log_overall_shares[:, None])

        return score

    def held_contributions(self, batch: Batch, first: Array, second: Array) -> Array:
        """Return the mean of the sites' contributions, weighted by their responsibilities.

        The rest of the log ratio is due to the choice of site, and is shared out in proportion.
        """
        all_rows = slice(0, len(batch))
        responsibilities = np.exp(self.log_responsibilities(batch)(all_rows))
        mean = np.zeros((len(batch), len(self.schema.names)))
        for responsibility, site in zip(responsibilities, self.members, strict=True):
            mean += responsibility[:, None] * site.held_contributions(batch, first, second)
        scores = self.held_scorer(batch, batch, relative=True)(all_rows)
        rows = np.arange(len(batch))
        rest = scores[first, rows] - scores[second, rows] - mean.sum(axis=1)
        return mean + shared_out(rest, mean)

    def class_typicality(self, batch: Batch, contenders: Array | None = None) -> Scorer:
        """Return the mean p-value of the sites that have each class, by their responsibilities."""
        gate = self.log_responsibilities(batch)
        tests = [site.class_typicality(batch) for site in self.members]

        def p_values(span: slice) -> Array:
            # These are (sites, classes, rows).
            logs = gate(span)[:, None] + self.log_has_class[..., None]
            shares = np.exp(logs - np.logaddexp.reduce(logs, axis=0))
            by_site = np.array([test(span) for test in tests])
            return (shares * by_site).sum(axis=0).clip(0, 1)

        return p_values

    def draw(self, labels: Array, random: np.random.Generator) -> dict[str, Array]:
        # Each row's site is drawn in proportion to the sites' weights of the row's class.
        cumulative = self._site_weights.cumsum(axis=0)[:, labels]
        homes = (cumulative < random.random(len(labels)) * cumulative[-1]).sum(axis=0)
        parts = [site.draw(labels[homes == s], random) for s, site in enumerate(self.members)]
        # The parts are in the order of the sites. This permutation undoes that sorting.
        order = np.argsort(np.argsort(homes, kind="stable"))
        names = [name for name in parts[0] if all(name in part for part in parts)]
        return {name: np.concatenate([part[name] for part in parts])[order] for name in names}

    def describe(self) -> list[str]:
        has_gate = self.gate or self._text_gates
        how = "each answering for rows like its own" if has_gate else "whose answers are averaged"
        lines = [f"A merger of {len(self.members)} models, {how}."]
        for number, site in enumerate(self.members, 1):
            lines.append(f"Model {number}, of {counted(site.n_rows, 'row')}:")
            lines += [f"  {line}" for line in site.describe()]
        return lines


def aligned(sites: Sequence[TunedModel]) -> list[TunedModel]:
    """Return the sites, each with the classes of them all."""
    classes = _union([site.classes for site in sites])
    found = []
    for site in sites:
        _, _, positions = unite(classes, site.classes)
        found.append(site.placed(classes, positions))
    return found


def _union(all_levels: Sequence[Array]) -> Array:
    """Return the sorted union of some sorted levels or classes."""
    union = all_levels[0]
    for levels in all_levels[1:]:
        union, _, _ = unite(union, levels)
    return union


def _text_views(site: TunedModel) -> list[TextBlock]:
    return cast(list[TextBlock], [view for view in site.density if view.kinds == (Kind.TEXT,)])


def _with_sites_as_classes(by_site: Sequence[Frequencies]) -> Frequencies:
    """Return one table of a column's counts, with each site's totals in the place of a class."""
    parts = []
    for s, column in enumerate(by_site):
        totals = Frequencies(column.levels, column.totals[None])
        parts.append(totals.placed(np.array([s]), len(by_site)))
    return reduce(add, parts)


def _log(shares: Array) -> Array:
    """Return the logarithm, which is -inf at 0, without a warning."""
    with np.errstate(divide="ignore"):
        return np.log(shares)
