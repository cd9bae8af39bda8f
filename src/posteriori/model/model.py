"""A fitted classifier, as a value that adds up."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from operator import iadd, is_
from typing import Any, Self, TypeVar

import numpy as np

from posteriori.caching import quick_cached_property
from posteriori.densities.gaussians import Gaussians
from posteriori.densities.null import ClassNulls, joint_p_values
from posteriori.kernels.threads import in_parallel, spans, thread_count
from posteriori.model.blocks.base import Block, Scorer
from posteriori.model.blocks.continuous import ContinuousBlock, continuous_among
from posteriori.model.errors import explain_not_finite
from posteriori.model.rule import DecisionRule
from posteriori.model.specification import Specification
from posteriori.statistics.counts import tally
from posteriori.statistics.moments import NotFiniteError
from posteriori.statistics.scatter import faded, spaced
from posteriori.tables.batch import Array, Batch, Categories
from posteriori.tables.known import KnownLevels
from posteriori.tables.levels import locate, unite
from posteriori.tables.limits import check_classes, check_levels
from posteriori.tables.schema import Kind, Schema

M = TypeVar("M", bound="Model")

_DRAWS_FOR_A_SHARE = 4000  # Enough to estimate a share to within about 1%.
_MAX_THREAD_ROWS = 2**20  # In one thread's share, which bounds the memory for its labels.
_MIN_THREAD_CELLS = 2**17  # Below this, a second thread costs more than it saves.
_ROW_OVERHEAD_CELLS = 4  # What a row costs beyond its cells, counted as cells.
# A thread fills its own scatter, so it needs two rows for each column, up to this many columns.
_MAX_REPAID_WIDTH = 4096
# Rows are scored in tiles of up to 32. A span has as many tiles as keep its effort within 1 MB.
_TILE_ROWS = 32
_MAX_SPAN_EFFORT = 2**17


def _no_classes() -> Array:
    return np.empty(0, np.int64)


@dataclass(frozen=True)
class Model:
    """Priors and costs, and blocks of columns whose log-likelihoods add up.

    A model without classes is a template: it has settings, but no statistics yet.
    """

    specification: Specification
    schema: Schema
    rule: DecisionRule
    blocks: tuple[Block, ...]
    classes: Array = field(default_factory=_no_classes)  # Sorted.
    sizes: Array = field(default_factory=_no_classes)  # Rows of each class.
    weights: Array = field(default_factory=_no_classes)  # Their total weight.

    @property
    def parameters(self) -> dict[str, Any]:
        """Its parameters, as its estimator takes them."""
        return self.specification.parameters | {
            "priors": self.rule.priors,
            "costs": self.rule.costs,
        }

    @cached_property
    def n_rows(self) -> int:
        return int(self.sizes.sum())

    @property
    def sites(self) -> list["Model"]:
        """The whole models that it is a mixture of, under its settings: itself, unless merged."""
        return [self]

    def homes(self, batch: Batch, among: Array) -> Array:
        """Return the position of each row's likeliest site, `among` some of them."""
        return np.zeros(len(batch), np.int64)

    @quick_cached_property
    def priors(self) -> Array:
        """The probability of each class: as given, or else its share of the weight."""
        rule = self.specification.completed(self.rule, len(self.classes))
        return rule.prior_vector(self.classes, self.weights)

    @quick_cached_property
    def log_priors(self) -> Array:
        """What Bayes' rule adds to each class's log-likelihood."""
        if self.rule.priors is None and not self.specification.learns_priors:
            shares = np.where(self.weights > 0, 1.0, 0.0)
        else:
            shares = self.priors
        if np.count_nonzero(shares) == len(shares):  # Silencing NumPy takes longer than the log.
            return np.log(shares)
        with np.errstate(divide="ignore"):
            return np.log(shares)

    @cached_property
    def costs(self) -> Array | None:
        """The (true, predicted) cost of each decision, if any were given."""
        return self.rule.cost_matrix(self.classes)

    @cached_property
    def span(self) -> int:
        """How many rows to score at a time, so that their scores stay in the cache."""
        effort = max(block.effort for block in self.blocks)
        n_tiles = _MAX_SPAN_EFFORT // _TILE_ROWS // effort
        # An odd number, since arrays whose lines are a power of two apart compete for the cache.
        return _TILE_ROWS * (n_tiles | 1)

    @quick_cached_property
    def plain(self) -> Gaussians | None:
        """The whole density, if this is a textbook Gaussian model of numbers alone."""
        block = self.continuous
        if block and block.is_normal and self.schema.is_numeric:
            return block.gaussians
        return None

    @cached_property
    def scored(self) -> tuple[Block, ...]:
        """The blocks that count toward the posteriors, or all of them if none does."""
        return tuple(block for block in self.blocks if block.is_scored) or self.blocks

    @property
    def density(self) -> tuple[Block, ...]:
        """The density model, for typicality and sampling: one block for each column."""
        return self.blocks

    @property
    def continuous(self) -> ContinuousBlock | None:
        """The density of the numeric columns."""
        found = continuous_among(self.density)
        return found[0] if found else None

    @property
    def levels(self) -> dict[str, Array]:
        """The levels seen in each categorical column, by its name."""
        levels = [each for block in self.density for each in block.levels]
        return dict(zip(self.schema.names_of(Kind.CATEGORICAL), levels, strict=False))

    @cached_property
    def known(self) -> KnownLevels:
        """What the categories of rows are matched to, before they are scored."""
        return KnownLevels(self.levels)

    def prepared(self, batch: Batch, training: bool = False) -> Batch:
        """Return the rows as its blocks take them."""
        return batch

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        """Return a scorer of log-likelihoods, less any term common to all classes if `relative`."""
        scorers = [block.scorer(batch, relative) for block in self.scored]
        return lambda span: reduce(iadd, (each(span) for each in scorers))

    def discounted(self, batch: Batch) -> Array:
        """Return the (rows, numeric columns) mask of cells too far out to count in full."""
        return np.zeros(batch.numeric.shape, bool)

    def contributions(self, batch: Batch, first: Array, second: Array) -> Array:
        """Return (rows, columns) terms of the log-likelihood ratio of each row's two classes."""
        out = np.zeros((len(batch), len(self.schema.names)))
        for block in self.scored:
            out[:, block.positions(self.schema)] += block.contributions(batch, first, second)
        return out

    @cached_property
    def simulated_nulls(self) -> list[tuple[Block, ClassNulls]]:
        """Each block of categories, with the distribution of its surprise in rows drawn from it.

        That distribution is far from normal where a level is rare.
        """
        random = np.random.default_rng(0)
        labels = random.choice(
            len(self.classes), _DRAWS_FOR_A_SHARE, p=self.weights / self.weights.sum()
        )
        blocks = [block for block in self.density if block.levels]
        return [(block, self._simulate_nulls(block, labels, random)) for block in blocks]

    def _simulate_nulls(
        self, block: Block, labels: Array, random: np.random.Generator
    ) -> ClassNulls:
        """Return the distribution of a block's surprise, in rows that it draws for these labels."""
        n_rows = len(labels)
        drawn = block.sample(self.schema, labels, random)
        codes = np.full((n_rows, len(self.levels)), -1)
        for j, (name, levels) in enumerate(self.levels.items()):
            if name in drawn:
                codes[:, j] = np.searchsorted(levels, drawn[name])
        rows = Batch(np.empty((n_rows, 0)), Categories(codes, tuple(block.levels)))
        surprises = block.surprise(rows)(slice(0, n_rows))
        under_own_class = surprises[labels, np.arange(n_rows)]
        return ClassNulls.of(under_own_class, labels, np.ones(n_rows), len(self.classes))

    @property
    def in_play(self) -> Array:
        """Whether each class has a prior above 0."""
        return self.log_priors > -np.inf

    def class_typicality(self, batch: Batch, contenders: Array | None = None) -> Scorer:
        """Return a scorer of each row's p-value under each class, over numbers and categories.

        Given a mask of `contenders`, only the largest p-value among those classes need be right.
        """
        if not self.simulated_nulls and self.continuous:
            return self.continuous.class_typicality(batch, contenders)
        tests = [block.class_typicality(batch) for block in continuous_among(self.density)]
        for block, nulls in self.simulated_nulls:
            tests.append(partial(_p_values, nulls, block.surprise(batch)))
        if not tests:  # Text is judged only when there is nothing else.
            tests = [block.class_typicality(batch) for block in self.density]

        def p_values(span: slice) -> Array:
            by_test = np.array([test(span) for test in tests])
            if len(tests) == 1:
                return by_test[0]
            # A test with nothing to judge gives exactly 1, and takes no share of the level.
            return joint_p_values(by_test, np.where(by_test < 1, 1.0, 0.0))

        return p_values

    def draw(self, labels: Array, random: np.random.Generator) -> dict[str, Array]:
        """Return random columns, by name, for rows of the given classes."""
        columns: dict[str, Array] = {}
        for block in self.density:
            columns |= block.sample(self.schema, labels, random)
        return columns

    def withholding(self, position: int) -> Self:
        """Return a model that infers nothing from a gap in this column: itself, if it never did."""
        blocks = tuple(block.withholding(self.schema, position) for block in self.blocks)
        is_unchanged = all(map(is_, blocks, self.blocks))
        return self if is_unchanged else replace(self, blocks=blocks)

    def marginal(self, columns: Array) -> Self:
        """Return it over just these numeric columns. Its schema is for the caller to replace."""
        marginals = [block.marginal(columns) for block in self.blocks]
        return replace(self, blocks=tuple(block for block in marginals if block))

    def describe(self) -> list[str]:
        """Return what its blocks are, in plain words."""
        return [line for block in self.blocks for line in block.describe(self.schema, self.classes)]

    def warnings(self) -> list[str]:
        """Return what the data forced on the model. This derives its densities."""
        return [line for block in self.blocks for line in block.warnings(self.schema, self.classes)]

    def respecified(self, specification: Specification, rule: DecisionRule) -> Self:
        """Return the same statistics under other parameters."""
        pairs = zip(specification.blocks(self.schema), self.blocks, strict=True)
        blocks = tuple(blank.with_statistics(block) for blank, block in pairs)
        return replace(self, specification=specification, rule=rule, blocks=blocks)

    def with_rule(self, rule: DecisionRule) -> Self:
        """Return it with other priors and costs, once they are checked against its classes."""
        rule.check(self.classes, self.weights)
        return replace(self, rule=rule)

    def with_classes(self, kept: Array, labels: Array) -> Self:
        """Return it with only the classes at `kept`, in that order, under these sorted labels."""
        return replace(
            self,
            specification=self.specification.with_classes(kept),
            rule=self.rule.with_classes(self.classes, kept, labels),
            blocks=tuple(block.with_classes(kept) for block in self.blocks),
            classes=labels,
            sizes=self.sizes[kept],
            weights=self.weights[kept],
        )

    def including(self, classes: Array) -> Self:
        """Return it with room for these sorted classes too."""
        united, ours, _ = unite(self.classes, classes)
        return self.placed(united, ours)

    def __add__(self, other: "Model") -> Self:
        """Return the statistics of both under this model's settings, which the other must share."""
        classes, ours, theirs = unite(self.classes, other.classes)
        first = self.placed(classes, ours)
        second = other.placed(classes, theirs)
        total = replace(
            self,
            blocks=tuple(a + b for a, b in zip(first.blocks, second.blocks, strict=True)),
            classes=classes,
            sizes=first.sizes + second.sizes,
            weights=first.weights + second.weights,
        )
        for name, levels in total.levels.items():
            check_levels(name, len(levels))
        return total

    def scaled(self, factor: float) -> Self:
        """Return it with every row's weight times a factor from 0 to 1."""
        if factor == 1:
            return self
        blocks = tuple(block.scaled(factor) for block in self.blocks)
        return replace(self, blocks=blocks, weights=faded(self.weights, factor))

    def summarise(self, batch: Batch, expect: bool = False) -> Self | None:
        """Return its settings with the statistics of these rows alone, or None if they weigh 0.

        With `expect`, missing cells count as this model expects them.
        """
        fewest = _min_thread_rows(batch)
        try:
            if len(batch) < 2 * fewest:
                return self.summarise_span(batch, expect)
            return self._summarise_in_parallel(batch, expect, fewest)
        except NotFiniteError:
            raise explain_not_finite(self.schema, batch) from None

    def _summarise_in_parallel(self, batch: Batch, expect: bool, fewest: int) -> Self | None:
        """Return the sum of the summaries of spans, each of at least `fewest` rows."""

        def summarise(span: slice) -> "Model | None":
            return self.summarise_span(batch.take(span), expect)

        n_threads = thread_count()
        even_share = math.ceil(len(batch) / n_threads)
        all_spans = spans(len(batch), min(max(even_share, fewest), _MAX_THREAD_ROWS))
        total: Self | None = None
        # One span for each thread at a time, which bounds the statistics that are held at once.
        for turn in spans(len(all_spans), n_threads):
            for part in in_parallel(summarise, all_spans[turn]):
                total = plus(total, part)
        return total

    def summarise_span(self, batch: Batch, expect: bool) -> Self | None:
        """Return what `summarise` does, on this thread."""
        assert batch.labels is not None
        codes, labels = batch.labels
        sizes, weights = tally(codes, batch.weights, len(labels))
        used = sizes.nonzero()[0]
        if not len(used):
            return None
        if len(self.classes):
            model = self.including(labels[used])
            classes = model.classes
        else:
            model = self
            classes = labels[used]

        labels_are_classes = len(used) == len(labels) == len(classes)
        if not labels_are_classes or classes.dtype != labels.dtype:
            positions = locate(classes, labels).clip(0)  # Rows without a class weigh nothing.
            codes = positions[codes]
            sizes, weights = tally(codes, batch.weights, len(classes))
        if expect:
            blocks = [block.expected(batch, codes, len(classes)) for block in model.blocks]
        else:
            blocks = [block.summarise(batch, codes, len(classes)) for block in model.blocks]
        return replace(self, blocks=tuple(blocks), classes=classes, sizes=sizes, weights=weights)

    def placed(self, classes: Array, index: Array) -> Self:
        """Return it with these classes, among which its own are at `index`."""
        count = len(classes)
        if classes is self.classes or (classes.dtype == self.classes.dtype and count == len(index)):
            return self
        check_classes(count)
        return replace(
            self,
            blocks=tuple(block.placed(index, count) for block in self.blocks),
            classes=classes,
            sizes=spaced(self.sizes, index, count),
            weights=spaced(self.weights, index, count),
        )


def _min_thread_rows(batch: Batch) -> int:
    """Return the fewest rows of this batch that are worth summarising on a thread of their own."""
    width = batch.numeric.shape[1]
    cells = width + batch.categorical.codes.shape[1] + _ROW_OVERHEAD_CELLS
    return int(max(_MIN_THREAD_CELLS // cells, 2 * min(width, _MAX_REPAID_WIDTH)))


def _p_values(nulls: ClassNulls, surprise: Scorer, span: slice) -> Array:
    return nulls.p_values(surprise(span))


def plus(first: Any, second: Any) -> Any:
    """Return the sum of two models, either of which may be None."""
    if first and second:
        return first + second
    return first or second
