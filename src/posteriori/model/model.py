"""A fitted classifier, as a value that adds up."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from posteriori.densities.calibration import Calibration
from posteriori.densities.gaussians import Gaussians
from posteriori.densities.reach import Reach
from posteriori.kernels.compiler import as_rows
from posteriori.kernels.threads import in_parallel, spans, thread_count
from posteriori.model.blocks.base import Block
from posteriori.model.blocks.categorical import CategoricalBlock
from posteriori.model.blocks.gaussian import GaussianBlock
from posteriori.model.blocks.mixture import MixtureBlock
from posteriori.model.errors import explain_not_finite
from posteriori.model.rule import Rule
from posteriori.statistics.counts import blocks_of, tally
from posteriori.statistics.expectation import Guess
from posteriori.statistics.moments import NotFiniteError
from posteriori.statistics.scatter import spaced
from posteriori.tables.batch import Array, Batch
from posteriori.tables.levels import locate, unite
from posteriori.tables.limits import check_classes, check_levels
from posteriori.tables.schema import Kind, Schema

TUNING_ROWS = 20_000
_MOST_ROWS = 2**20  # In one thread's share, which bounds the memory for its labels.
_LEAST_CELLS = 2**17  # Below this, a second thread costs more than it saves.


@dataclass(frozen=True)
class Recipe:
    """The name of an estimator class, and its parameters other than priors and costs."""

    name: str
    parameters: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Tuning:
    """What only a self-tuned model has. `rows` is how many its settings were chosen on."""

    rows: int
    reach: Reach | None
    calibrations: tuple[Calibration | None, ...]  # One for each block of the portrait.


def capacity(schema: Schema) -> int:
    """The rows in a full tuning sample: fewer of a wide table, to bound its memory."""
    width = len(schema.names) - len(schema.positions(Kind.IGNORED))
    return min(max(2**21 // width, 200), TUNING_ROWS)


def _no_classes() -> Array:
    return np.empty(0, np.int64)


@dataclass(frozen=True)
class Model:
    """A class's log-likelihood is the sum of its blocks'. Without classes, it is a template."""

    recipe: Recipe
    schema: Schema
    rule: Rule
    blocks: tuple[Block, ...]
    tuning: Tuning | None = None
    classes: Array = field(default_factory=_no_classes)  # Sorted.
    sizes: Array = field(default_factory=_no_classes)  # Rows of each class.
    weights: Array = field(default_factory=_no_classes)  # Their total weight.

    @property
    def parameters(self) -> dict[str, Any]:
        """As its estimator takes them."""
        return self.recipe.parameters | {"priors": self.rule.priors, "costs": self.rule.costs}

    @cached_property
    def priors(self) -> Array:
        return self.rule.prior_vector(self.classes, self.weights)

    @cached_property
    def log_priors(self) -> Array:
        """What Bayes' rule adds. Complement naive Bayes adds priors only when they are given."""
        flat = self.recipe.name == "ComplementNB" and self.rule.priors is None
        with np.errstate(divide="ignore"):
            return np.log((self.weights > 0) * 1.0 if flat else self.priors)

    @cached_property
    def costs(self) -> Array | None:
        return self.rule.cost_matrix(self.classes)

    @cached_property
    def span(self) -> int:
        """Rows to score at a time: few enough for the cache, and no power of two, which aliases."""
        return 32 * (2**12 // max(block.effort for block in self.blocks) | 1)

    @cached_property
    def plain(self) -> Gaussians | None:
        """The whole density, if this is a textbook Gaussian model of a numeric array."""
        block, schema = self.blocks[0], self.schema
        if schema.named or set(schema.kinds) != {Kind.NUMERIC}:
            return None
        return block.gaussians if isinstance(block, GaussianBlock) else None

    @cached_property
    def scored(self) -> tuple[Block, ...]:
        return tuple(block for block in self.blocks if block.is_scored) or self.blocks

    @property
    def portrait(self) -> tuple[Block, ...]:
        """One block for each column. Of several mixtures, the first has the truest density."""
        first, *others = self.blocks
        return first, *(block for block in others if not isinstance(block, MixtureBlock))

    @property
    def levels(self) -> dict[str, Array]:
        """Those seen in each categorical column, by its name."""
        blocks = [block for block in self.blocks if isinstance(block, CategoricalBlock)]
        levels = [column.levels for block in blocks for column in block.columns]
        return dict(zip(self.schema.names_of(Kind.CATEGORICAL), levels, strict=False))

    def with_rule(self, rule: Rule) -> "Model":
        rule.check(self.classes, self.weights)
        return replace(self, rule=rule)

    def including(self, classes: Array) -> "Model":
        """With room for these sorted classes too."""
        united, ours, _ = unite(self.classes, classes)
        return self.placed(united, ours)

    def __add__(self, other: "Model") -> "Model":
        """The statistics of both under this model's settings, which the other must share."""
        classes, ours, theirs = unite(self.classes, other.classes)
        first, second = self.placed(classes, ours), other.placed(classes, theirs)
        tuning = self.tuning
        if tuning and tuning.reach and other.tuning and other.tuning.reach:
            radius = max(tuning.reach.radius, other.tuning.reach.radius)
            tuning = replace(tuning, reach=replace(tuning.reach, radius=radius))
        blocks = tuple(a + b for a, b in zip(first.blocks, second.blocks, strict=True))
        sizes, weights = first.sizes + second.sizes, first.weights + second.weights
        total = Model(self.recipe, self.schema, self.rule, blocks, tuning, classes, sizes, weights)
        for name, levels in total.levels.items():
            check_levels(name, len(levels))
        return total

    def summarise(self, batch: Batch, guesses: Mapping[int, Guess] | None = None) -> "Model | None":
        """This model's settings with the statistics of these rows alone; None if they weigh 0.

        `guesses` fill the missing cells of the blocks at their positions.
        """
        n_rows, width = batch.numeric.shape
        cells = width + batch.categorical.codes.shape[1] + 4
        # Every thread fills its own statistics, so it needs enough rows to repay them.
        least = max(_LEAST_CELLS // cells, 2 * min(width, 4096))
        try:
            if n_rows < 2 * least:
                return self._summarise(batch, guesses or {})
            share = min(max(-(-n_rows // thread_count()), least), _MOST_ROWS)
            shares, total = spans(n_rows, share), None
            for turn in spans(len(shares), thread_count()):
                parts = in_parallel(
                    lambda span: self._summarise(batch.take(span), guesses or {}), shares[turn]
                )
                total = reduce(combine, parts, total)
            return total
        except NotFiniteError:
            raise explain_not_finite(self.schema, batch) from None

    def _summarise(self, batch: Batch, guesses: Mapping[int, Guess]) -> "Model | None":
        assert batch.labels is not None
        groups, labels = batch.labels
        sizes, weights = tally(groups, batch.weights, len(labels))
        used = sizes.nonzero()[0]
        if not len(used):
            return None
        model = self.including(labels[used]) if len(self.classes) else self
        classes = model.classes if len(self.classes) else labels[used]
        if not (len(used) == len(labels) == len(classes) and classes.dtype == labels.dtype):
            positions = locate(classes, labels).clip(0)  # Rows without a class weigh nothing.
            groups = positions[groups]
            sizes, weights = tally(groups, batch.weights, len(classes))
        blocks = tuple(
            block.summarise(batch, groups, len(classes), guesses.get(position))
            for position, block in enumerate(model.blocks)
        )
        tuning = self.tuning
        if tuning and (reach := tuning.reach):
            for part in map(batch.take, blocks_of(batch.numeric)):
                reach = reach.covering(as_rows(part.numeric), part.weights)
            tuning = replace(tuning, reach=reach)
        return Model(self.recipe, self.schema, self.rule, blocks, tuning, classes, sizes, weights)

    def placed(self, classes: Array, index: Array) -> "Model":
        """With these classes, among which its own are at `index`."""
        count = len(classes)
        if classes is self.classes or (classes.dtype == self.classes.dtype and count == len(index)):
            return self
        check_classes(count)
        blocks = tuple(block.placed(index, count) for block in self.blocks)
        sizes, weights = spaced(self.sizes, index, count), spaced(self.weights, index, count)
        return replace(self, blocks=blocks, classes=classes, sizes=sizes, weights=weights)


def combine(first: Model | None, second: Model | None) -> Model | None:
    return first + second if first and second else first or second
