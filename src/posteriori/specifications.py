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

_LAPLACE, _LEAST_ALPHA = 1.0, 1e-10
_BY_CLASS = "None, or a number for each class, 0 or more"
_CATEGORIES = "None, a positive integer, or one for each column"


def _switch(default: bool = False) -> Any:
    return parameter(default, "True or False", True, False)


def _share() -> Any:
    return parameter(0.0, "a number from 0 to 1", kind=NUMBER, high=1)


def _shrinkage() -> Any:
    wanted = 'None, "auto" or a number from 0 to 1'
    return parameter(None, wanted, None, "auto", kind=NUMBER, high=1)


@dataclass(frozen=True)
class Tuned(Search):
    name, tag = "BayesClassifier", "tuned"


@dataclass(frozen=True)
class _Textbook(Specification):
    """Columns that are not numeric get naive Bayes."""

    def blocks(self, schema: Schema) -> tuple[Block, ...]:
        alpha, width = self.pseudo_count, len(schema.positions(Kind.NUMERIC))
        if isinstance(alpha, np.ndarray) and (not width or len(alpha) != width):
            either = f", or one for each of the {width} columns" if width else ""
            raise ValueError(f"alpha must be one number{either}; it has {len(alpha)}.")
        blocks = [self._numeric()] if width else []
        if levelled := schema.positions(Kind.CATEGORICAL):
            blocks.append(CategoricalBlock(np.ones(2), np.ones(len(levelled)), alpha))
        texts = range(len(schema.positions(Kind.TEXT)))
        return *blocks, *(TextBlock(np.ones(1), position, alpha) for position in texts)

    @property
    def pseudo_count(self) -> Any:
        return _LAPLACE

    def _numeric(self) -> Block:
        raise NotImplementedError


@dataclass(frozen=True)
class Quadratic(_Textbook):
    name, tag = "QuadraticDiscriminantAnalysis", "quadratic"
    shrinkage: float | str | None = _shrinkage()
    pooling: float = _share()
    reg_param: float = _share()
    unbiased: bool = _switch()

    def _numeric(self) -> Block:
        smoothing = Smoothing(
            cast(Any, self.shrinkage or 0.0), self.pooling, self.unbiased, self.reg_param
        )
        return GaussianBlock.blank(smoothing, Structure.FULL)


@dataclass(frozen=True)
class Linear(_Textbook):
    name, tag = "LinearDiscriminantAnalysis", "linear"
    shrinkage: float | str | None = _shrinkage()
    n_components: int | None = parameter(
        None, "None or a positive integer", None, kind=WHOLE, low=1
    )
    unbiased: bool = _switch()

    def _numeric(self) -> Block:
        smoothing = Smoothing(cast(Any, self.shrinkage or 0.0), unbiased=self.unbiased)
        return GaussianBlock.blank(smoothing, Structure.SHARED)


@dataclass(frozen=True)
class Naive(_Textbook):
    name, tag = "GaussianNB", "naive"
    var_smoothing: float = parameter(0.0, "a finite number, 0 or more", kind=NUMBER)
    unbiased: bool = _switch()

    def _numeric(self) -> Block:
        smoothing = Smoothing(unbiased=self.unbiased, var_smoothing=self.var_smoothing)
        return GaussianBlock.blank(smoothing, Structure.DIAGONAL)


@dataclass(frozen=True)
class Discrete(_Textbook):
    alpha: Any = parameter(_LAPLACE, "a finite number, 0 or more", kind=(*NUMBER, np.ndarray))  # noqa: RUF009
    force_alpha: bool = _switch(True)
    fit_prior: bool = _switch(True)
    class_prior: Any = parameter(None, _BY_CLASS, None, kind=(np.ndarray,))  # noqa: RUF009

    @property
    def pseudo_count(self) -> Any:
        return self.alpha if self.force_alpha else np.maximum(self.alpha, _LEAST_ALPHA)

    def with_classes(self, kept: Array) -> Self:
        if self.class_prior is None:
            return self
        return replace(self, class_prior=self.class_prior[kept] / self.class_prior[kept].sum())

    def completed(self, rule: DecisionRule, n_classes: int) -> DecisionRule:
        if rule.priors is not None or (self.fit_prior and self.class_prior is None):
            return rule
        priors = np.ones(n_classes) if self.class_prior is None else self.class_prior
        return replace(rule, priors=priors.tolist())


@dataclass(frozen=True)
class Categorical(Discrete):
    name, tag = "CategoricalNB", "categorical"
    min_categories: Any = parameter(  # noqa: RUF009
        None, _CATEGORIES, None, kind=(*WHOLE, np.ndarray), low=1, high=MAX_LEVELS
    )

    def __post_init__(self) -> None:
        if np.ndim(self.min_categories) > 1:
            raise ValueError("'min_categories' should have shape (n_features,), or be one number.")
        super().__post_init__()

    def blocks(self, schema: Schema) -> tuple[Block, ...]:
        (block,), least = super().blocks(schema), self.min_categories
        if least is None:
            return (block,)
        width = len(schema.positions(Kind.CATEGORICAL))
        if np.shape(least) not in ((), (width,)) or np.any(least % 1):
            raise ValueError(f"'min_categories' should have shape ({width},), of whole numbers.")
        settings = {each.name: getattr(block, each.name) for each in fields(cast(Any, block))}
        return (CodedBlock(**settings, least=np.broadcast_to(least, width)),)


@dataclass(frozen=True)
class Multinomial(Discrete):
    name, tag = "MultinomialNB", "multinomial"

    def _numeric(self) -> Block:
        return MultinomialBlock(self.pseudo_count)


@dataclass(frozen=True)
class Complement(Discrete):
    name, tag, learns_priors = "ComplementNB", "complement", False
    norm: bool = _switch()

    def _numeric(self) -> Block:
        return MultinomialBlock(self.pseudo_count, True, self.norm)


@dataclass(frozen=True)
class Bernoulli(Discrete):
    name, tag = "BernoulliNB", "bernoulli"
    binarize: float | None = parameter(0.0, "None or a finite number", None, kind=NUMBER, low=-HUGE)

    def _numeric(self) -> Block:
        return BernoulliBlock(self.pseudo_count, self.binarize)


ALL = (Tuned, Quadratic, Linear, Naive, Categorical, Multinomial, Complement, Bernoulli)
