"""The classifiers on offer: the name, parameters, defaults and blocks of each."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self, cast

import numpy as np

from posteriori.densities.textbook import Smoothing
from posteriori.model.blocks.base import Block
from posteriori.model.blocks.bernoulli import BernoulliBlock
from posteriori.model.blocks.categorical import CategoricalBlock
from posteriori.model.blocks.coded import CodedBlock
from posteriori.model.blocks.gaussian import GaussianBlock
from posteriori.model.blocks.multinomial import MultinomialBlock
from posteriori.model.blocks.text import TextBlock
from posteriori.model.rule import DecisionRule
from posteriori.model.specification import HUGE, NUMBER, WHOLE, Search, Specification, parameter
from posteriori.statistics.moments import Structure
from posteriori.tables.batch import Array
from posteriori.tables.limits import MAX_LEVELS
from posteriori.tables.schema import Kind, Schema

_LAPLACE = 1.0  # The pseudo-count of Laplace's rule of succession.
_LEAST_ALPHA = 1e-10  # Without `force_alpha`, as in scikit-learn.


def _switch(default: bool = False) -> Any:
    return parameter(default, "True or False", True, False)


def _share() -> Any:
    return parameter(0.0, "a number from 0 to 1", kind=NUMBER, high=1)


def _shrinkage() -> Any:
    wanted = 'None, "auto" or a number from 0 to 1'
    return parameter(None, wanted, None, "auto", kind=NUMBER, high=1)


@dataclass(frozen=True)
class Tuned(Search):
    name = "BayesClassifier"
    tag = "tuned"


@dataclass(frozen=True)
class _Textbook(Specification):
    """A model with one block of the numeric columns. The other columns get naive Bayes."""

    def blocks(self, schema: Schema) -> tuple[Block, ...]:
        alpha = self.pseudo_count
        n_numeric = len(schema.positions(Kind.NUMERIC))
        n_categorical = len(schema.positions(Kind.CATEGORICAL))
        n_texts = len(schema.positions(Kind.TEXT))
        if isinstance(alpha, np.ndarray) and (not n_numeric or len(alpha) != n_numeric):
            either = f", or one for each of the {n_numeric} columns" if n_numeric else ""
            raise ValueError(f"alpha must be one number{either}; it has {len(alpha)}.")

        blocks = []
        if n_numeric:
            blocks.append(self._numeric())
        if n_categorical:
            factors = np.ones(n_categorical)
            blocks.append(CategoricalBlock(weights=np.ones(2), factors=factors, alpha=alpha))
        for position in range(n_texts):
            blocks.append(TextBlock(weights=np.ones(1), position=position, alpha=alpha))
        return tuple(blocks)

    @property
    def pseudo_count(self) -> Any:
        """What is added to every count: one number, or one for each numeric column."""
        return _LAPLACE

    def _numeric(self) -> Block:
        """Return the block of the numeric columns, as yet without statistics."""
        raise NotImplementedError


@dataclass(frozen=True)
class Quadratic(_Textbook):
    name = "QuadraticDiscriminantAnalysis"
    tag = "quadratic"

    shrinkage: float | str | None = _shrinkage()
    pooling: float = _share()
    reg_param: float = _share()
    unbiased: bool = _switch()

    def _numeric(self) -> Block:
        smoothing = Smoothing(
            shrinkage=cast(Any, self.shrinkage or 0.0),
            pooling=self.pooling,
            unbiased=self.unbiased,
            reg_param=self.reg_param,
        )
        return GaussianBlock.blank(smoothing, Structure.FULL)


@dataclass(frozen=True)
class Linear(_Textbook):
    name = "LinearDiscriminantAnalysis"
    tag = "linear"

    shrinkage: float | str | None = _shrinkage()
    n_components: int | None = parameter(
        None, "None or a positive integer", None, kind=WHOLE, low=1
    )
    unbiased: bool = _switch()

    def _numeric(self) -> Block:
        smoothing = Smoothing(shrinkage=cast(Any, self.shrinkage or 0.0), unbiased=self.unbiased)
        return GaussianBlock.blank(smoothing, Structure.SHARED)


@dataclass(frozen=True)
class Naive(_Textbook):
    name = "GaussianNB"
    tag = "naive"

    var_smoothing: float = parameter(0.0, "a finite number, 0 or more", kind=NUMBER)
    unbiased: bool = _switch()

    def _numeric(self) -> Block:
        smoothing = Smoothing(unbiased=self.unbiased, var_smoothing=self.var_smoothing)
        return GaussianBlock.blank(smoothing, Structure.DIAGONAL)


@dataclass(frozen=True)
class Discrete(_Textbook):
    """The parameters that scikit-learn's discrete naive Bayes classifiers share."""

    alpha: Any = parameter(_LAPLACE, "a finite number, 0 or more", kind=(*NUMBER, np.ndarray))  # noqa: RUF009
    force_alpha: bool = _switch(True)
    fit_prior: bool = _switch(True)
    class_prior: Any = parameter(  # noqa: RUF009
        None, "None, or a number for each class, 0 or more", None, kind=(np.ndarray,)
    )

    @property
    def pseudo_count(self) -> Any:
        return self.alpha if self.force_alpha else np.maximum(self.alpha, _LEAST_ALPHA)

    def with_classes(self, kept: Array) -> Self:
        if self.class_prior is None:
            return self
        priors = self.class_prior[kept]
        return replace(self, class_prior=priors / priors.sum())

    def completed(self, rule: DecisionRule, n_classes: int) -> DecisionRule:
        if rule.priors is not None:
            return rule
        if self.class_prior is not None:
            return replace(rule, priors=self.class_prior.tolist())
        if not self.fit_prior:
            return replace(rule, priors=[1.0] * n_classes)
        return rule


@dataclass(frozen=True)
class Categorical(Discrete):
    name = "CategoricalNB"
    tag = "categorical"

    min_categories: Any = parameter(  # noqa: RUF009
        None,
        "None, a positive integer, or one for each column",
        None,
        kind=(*WHOLE, np.ndarray),
        low=1,
        high=MAX_LEVELS,
    )

    def __post_init__(self) -> None:
        if np.ndim(self.min_categories) > 1:
            raise ValueError("'min_categories' should have shape (n_features,), or be one number.")
        super().__post_init__()

    def blocks(self, schema: Schema) -> tuple[Block, ...]:
        (block,) = super().blocks(schema)
        least = self.min_categories
        if least is None:
            return (block,)
        width = len(schema.positions(Kind.CATEGORICAL))
        if np.shape(least) not in ((), (width,)) or np.any(least % 1):
            raise ValueError(f"'min_categories' should have shape ({width},), of whole numbers.")
        settings = {each.name: getattr(block, each.name) for each in fields(cast(Any, block))}
        return (CodedBlock(**settings, least=np.broadcast_to(least, width)),)


@dataclass(frozen=True)
class Multinomial(Discrete):
    name = "MultinomialNB"
    tag = "multinomial"

    def _numeric(self) -> Block:
        return MultinomialBlock(self.pseudo_count)


@dataclass(frozen=True)
class Complement(Discrete):
    name = "ComplementNB"
    tag = "complement"
    learns_priors = False

    norm: bool = _switch()

    def _numeric(self) -> Block:
        return MultinomialBlock(self.pseudo_count, complement=True, norm=self.norm)


@dataclass(frozen=True)
class Bernoulli(Discrete):
    name = "BernoulliNB"
    tag = "bernoulli"

    binarize: float | None = parameter(0.0, "None or a finite number", None, kind=NUMBER, low=-HUGE)

    def _numeric(self) -> Block:
        return BernoulliBlock(self.pseudo_count, self.binarize)


ALL = (Tuned, Quadratic, Linear, Naive, Categorical, Multinomial, Complement, Bernoulli)
