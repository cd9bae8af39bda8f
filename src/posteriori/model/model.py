"""A fitted classifier, as a value that adds up."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from operator import iadd, is_
from typing import Any, Self, TypeVar

import numpy as np

from posteriori.densities.gaussians import Gaussians
from posteriori.densities.null import ClassNulls, joint_p_values
from posteriori.kernels.threads import in_parallel, spans, thread_count
from posteriori.model.blocks.base import Block, Scorer
from posteriori.model.blocks.continuous import ContinuousBlock, continuous_among
from posteriori.model.errors import explain_not_finite
from posteriori.model.rule import DecisionRule
from posteriori.model.specification import Specification
from posteriori.model.state import Stored
from posteriori.statistics.counts import tally
from posteriori.statistics.moments import NotFiniteError
from posteriori.statistics.scatter import faded, spaced
from posteriori.tables.batch import Array, Batch, Categories
from posteriori.tables.known import KnownLevels
from posteriori.tables.levels import locate, unite
from posteriori.tables.limits import check_classes, check_levels
from posteriori.tables.schema import Kind, Schema

M = TypeVar("M", bound="Model")

_DRAWS = 4000  # Enough to estimate a share to within about 1%.
_MOST_ROWS = 2**20  # In one thread's share, which bounds the memory for its labels.
_LEAST_CELLS = 2**17  # Below this, a second thread costs more than it saves.


def _no_classes() -> Array:
    return np.empty(0, np.int64)


@dataclass(frozen=True)
class Model:
    """A class's log-likelihood is the sum of its blocks'. Without classes, it is a template."""

    specification: Specification
    schema: Schema
    rule: DecisionRule
    blocks: tuple[Block, ...]
    classes: Array = field(default_factory=_no_classes)  # Sorted.
    sizes: Array = field(default_factory=_no_classes)  # Rows of each class.
    weights: Array = field(default_factory=_no_classes)  # Their total weight.

    @property
    def parameters(self) -> dict[str, Any]:
        """As its estimator takes them."""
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
        """(rows,): the position of each row's likeliest site, `among` some of them."""
        return np.zeros(len(batch), np.int64)

    @cached_property
    def priors(self) -> Array:
        rule = self.specification.completed(self.rule, len(self.classes))
        return rule.prior_vector(self.classes, self.weights)

    @cached_property
    def log_priors(self) -> Array:
        flat = self.rule.priors is None and not self.specification.learns_priors
        shares = (self.weights > 0) * 1.0 if flat else self.priors
        if np.count_nonzero(shares) == len(shares):  # Silencing NumPy takes longer than the log.
            return np.log(shares)
        with np.errstate(divide="ignore"):
            return np.log(shares)

    @cached_property
    def costs(self) -> Array | None:
        return self.rule.cost_matrix(self.classes)

    @cached_property
    def span(self) -> int:
        """Rows to score at a time: few enough for the cache, and no power of two, which aliases."""
        return 32 * (2**12 // max(block.effort for block in self.blocks) | 1)

    @cached_property
    def plain(self) -> Gaussians | None:
        """The whole density, if this is a textbook Gaussian model of numbers alone."""
        block = self.continuous
        return block.gaussians if self.schema.is_numeric and block and block.is_normal else None

    @cached_property
    def scored(self) -> tuple[Block, ...]:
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
        """Those seen in each categorical column, by its name."""
        levels = [each for block in self.density for each in block.levels]
        return dict(zip(self.schema.names_of(Kind.CATEGORICAL), levels, strict=False))

    @cached_property
    def known(self) -> KnownLevels:
        """What the categories of rows are matched to, before they are scored."""
        return KnownLevels(self.levels)

    def prepared(self, batch: Batch, training: bool = False) -> Batch:
        """The rows as its blocks take them."""
        return batch

    def scorer(self, batch: Batch, relative: bool = False) -> Scorer:
        """Log-likelihoods; if `relative`, a term common to all classes may be left out."""
        scorers = [block.scorer(batch, relative) for block in self.scored]
        return lambda span: reduce(iadd, (each(span) for each in scorers))

    def discounted(self, batch: Batch) -> Array:
        """(rows, numeric columns): the cells that it does not take at their word."""
        return np.zeros(batch.numeric.shape, bool)

    def contributions(self, batch: Batch, first: Array, second: Array) -> Array:
        """(rows, columns), adding up to the log-likelihood ratio of each row's two classes."""
        out = np.zeros((len(batch), len(self.schema.names)))
        for block in self.scored:
            out[:, block.positions(self.schema)] += block.contributions(batch, first, second)
        return out

    @cached_property
    def simulated_nulls(self) -> list[tuple[Block, ClassNulls]]:
        """For a block of categories, whose surprise is far from normal where a level is rare."""
        random, found = np.random.default_rng(0), []
        labels = random.choice(len(self.classes), _DRAWS, p=self.weights / self.weights.sum())
        for block in (each for each in self.density if each.levels):
            drawn, codes = (
                block.sample(self.schema, labels, random),
                np.full((_DRAWS, len(self.levels)), -1),
            )
            for j, (name, levels) in enumerate(self.levels.items()):
                codes[:, j] = np.searchsorted(levels, drawn[name]) if name in drawn else -1
            rows = Batch(np.empty((_DRAWS, 0)), Categories(codes, tuple(block.levels)))
            surprises = block.surprise(rows)(slice(0, _DRAWS))[labels, np.arange(_DRAWS)]
            nulls = ClassNulls.of(surprises, labels, np.ones(_DRAWS), len(self.classes))
            found.append((block, nulls))
        return found

    @property
    def in_play(self) -> Array:
        """(classes,): whether each has a prior above 0."""
        return self.log_priors > -np.inf

    def class_typicality(self, batch: Batch, contenders: Array | None = None) -> Scorer:
        """As a block's, over numbers and categories. A test with nothing to judge gives 1."""
        if not self.simulated_nulls and self.continuous:
            return self.continuous.class_typicality(batch, contenders)
        tests = [block.class_typicality(batch) for block in continuous_among(self.density)]
        for block, nulls in self.simulated_nulls:
            tests.append(partial(_p_values, nulls, block.surprise(batch)))
        tests = tests or [block.class_typicality(batch) for block in self.density]

        def p_values(span: slice) -> Array:
            alone = np.array([each(span) for each in tests])
            return alone[0] if len(tests) == 1 else joint_p_values(alone, (alone < 1) * 1.0)

        return p_values

    def draw(self, labels: Array, random: np.random.Generator) -> dict[str, Array]:
        """Random columns, by name, for rows of the given classes."""
        parts = (block.sample(self.schema, labels, random) for block in self.density)
        return {name: column for part in parts for name, column in part.items()}

    def withholding(self, position: int) -> Self:
        """Drawing nothing from a gap in this column. It is this very model if that never did."""
        blocks = tuple(block.withholding(self.schema, position) for block in self.blocks)
        return self if all(map(is_, blocks, self.blocks)) else replace(self, blocks=blocks)

    def marginal(self, columns: Array) -> Self:
        """Over just these numeric columns. Its schema is for the caller to replace."""
        return replace(self, blocks=tuple(filter(None, (b.marginal(columns) for b in self.blocks))))

    def describe(self) -> list[str]:
        return [line for block in self.blocks for line in block.describe(self.schema, self.classes)]

    def warnings(self) -> list[str]:
        """What the data forced on the model. This derives its densities."""
        return [line for block in self.blocks for line in block.warnings(self.schema, self.classes)]

    def respecified(self, specification: Specification, rule: DecisionRule) -> Self:
        """The same statistics under other parameters."""
        pairs = zip(specification.blocks(self.schema), self.blocks, strict=True)
        blocks = tuple(blank.with_statistics(block) for blank, block in pairs)
        return replace(self, specification=specification, rule=rule, blocks=blocks)

    def with_rule(self, rule: DecisionRule) -> Self:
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

    def tuning_state(self) -> Stored | None:
        """Return what a model file holds of its tuning."""
        return None

    def including(self, classes: Array) -> Self:
        """With room for these sorted classes too."""
        united, ours, _ = unite(self.classes, classes)
        return self.placed(united, ours)

    def __add__(self, other: "Model") -> Self:
        """The statistics of both under this model's settings, which the other must share."""
        classes, ours, theirs = unite(self.classes, other.classes)
        first, second = self.placed(classes, ours), other.placed(classes, theirs)
        blocks = tuple(a + b for a, b in zip(first.blocks, second.blocks, strict=True))
        sizes, weights = first.sizes + second.sizes, first.weights + second.weights
        total = self._with(blocks, classes, sizes, weights)
        for name, levels in total.levels.items():
            check_levels(name, len(levels))
        return total

    def scaled(self, factor: float) -> Self:
        """With every row's weight times a factor from 0 to 1."""
        if factor == 1:
            return self
        blocks = tuple(block.scaled(factor) for block in self.blocks)
        return self._with(blocks, self.classes, self.sizes, faded(self.weights, factor))

    def summarise(self, batch: Batch, expect: bool = False) -> Self | None:
        """This model's settings with the statistics of these rows alone; None if they weigh 0.

        With `expect`, missing cells count as this model expects them.
        """
        n_rows, width = batch.numeric.shape
        cells = width + batch.categorical.codes.shape[1] + 4
        # Every thread fills its own statistics, so it needs enough rows to repay them.
        least = max(_LEAST_CELLS // cells, 2 * min(width, 4096))
        try:
            if n_rows < 2 * least:
                return self.summarise_span(batch, expect)
            share = min(max(-(-n_rows // thread_count()), least), _MOST_ROWS)
            shares, total = spans(n_rows, share), None
            for turn in spans(len(shares), thread_count()):
                parts = in_parallel(
                    lambda span: self.summarise_span(batch.take(span), expect), shares[turn]
                )
                total = reduce(plus, parts, total)
            return total
        except NotFiniteError:
            raise explain_not_finite(self.schema, batch) from None

    def summarise_span(self, batch: Batch, expect: bool) -> Self | None:
        assert batch.labels is not None
        codes, labels = batch.labels
        sizes, weights = tally(codes, batch.weights, len(labels))
        used = sizes.nonzero()[0]
        if not len(used):
            return None
        model = self.including(labels[used]) if len(self.classes) else self
        classes = model.classes if len(self.classes) else labels[used]
        if not (len(used) == len(labels) == len(classes) and classes.dtype == labels.dtype):
            positions = locate(classes, labels).clip(0)  # Rows without a class weigh nothing.
            codes = positions[codes]
            sizes, weights = tally(codes, batch.weights, len(classes))
        steps = (block.expected if expect else block.summarise for block in model.blocks)
        return self._with(
            tuple(step(batch, codes, len(classes)) for step in steps), classes, sizes, weights
        )

    def _with(
        self, blocks: tuple[Block, ...], classes: Array, sizes: Array, weights: Array
    ) -> Self:
        return replace(self, blocks=blocks, classes=classes, sizes=sizes, weights=weights)

    def placed(self, classes: Array, index: Array) -> Self:
        """With these classes, among which its own are at `index`."""
        count = len(classes)
        if classes is self.classes or (classes.dtype == self.classes.dtype and count == len(index)):
            return self
        check_classes(count)
        blocks = tuple(block.placed(index, count) for block in self.blocks)
        sizes, weights = spaced(self.sizes, index, count), spaced(self.weights, index, count)
        return self._with(blocks, classes, sizes, weights)


def _p_values(nulls: ClassNulls, surprise: Scorer, span: slice) -> Array:
    return nulls.p_values(surprise(span))


def plus(first: Any, second: Any) -> Any:
    """The sum of two models, either of which may be None."""
    return first + second if first and second else first or second
