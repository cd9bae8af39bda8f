"""From an estimator's name and parameters to a template, for the models that need no tuning."""

from dataclasses import replace
from functools import cache
from numbers import Integral, Real
from typing import Any

import numpy as np

from posteriori.densities.textbook import Smoothing
from posteriori.model.blocks.base import Block
from posteriori.model.blocks.categorical import CategoricalBlock
from posteriori.model.blocks.counts import BernoulliBlock, MultinomialBlock
from posteriori.model.blocks.gaussian import GaussianBlock
from posteriori.model.blocks.text import TextBlock
from posteriori.model.model import Model, Recipe
from posteriori.model.rule import Rule
from posteriori.statistics.moments import Moments, Structure, measure
from posteriori.tables.schema import Kind, Schema

TUNED = "BayesClassifier"
STRUCTURES = {
    "QuadraticDiscriminantAnalysis": Structure.FULL,
    "LinearDiscriminantAnalysis": Structure.SHARED,
    "GaussianNB": Structure.DIAGONAL,
}
DEFAULTS: dict[str, dict[str, Any]] = {
    TUNED: {"covariance": "auto", "components": "auto", "random_state": 0},
    "QuadraticDiscriminantAnalysis": {"shrinkage": None, "pooling": 0.0, "unbiased": False},
    "LinearDiscriminantAnalysis": {"shrinkage": None, "n_components": None, "unbiased": False},
    "GaussianNB": {"unbiased": False},
    "MultinomialNB": {"alpha": 1.0},
    "ComplementNB": {"alpha": 1.0, "norm": False},
    "BernoulliNB": {"alpha": 1.0, "binarize": 0.0},
    "CategoricalNB": {"alpha": 1.0},
}
_SETTINGS = ("smoothing", "alpha", "norm", "binarize")  # The fields of blocks that parameters set.


def recipe(name: str, **parameters: Any) -> Recipe:
    """Check the parameters, and fill in the defaults."""
    given = DEFAULTS[name] | parameters
    return Recipe(name, {key: _checked(key, value) for key, value in given.items()})


def template(recipe: Recipe, schema: Schema, rule: Rule) -> Model:
    """Columns that are not numeric get textbook naive Bayes, with Laplace's smoothing."""
    given, blocks = recipe.parameters, list[Block]()
    alpha, width = given.get("alpha", 1.0), len(schema.positions(Kind.NUMERIC))
    if isinstance(alpha, np.ndarray) and (not width or len(alpha) != width):
        either = f", or one for each of the {width} columns" if width else ""
        raise ValueError(f"alpha must be one number{either}; it has {len(alpha)}.")
    if width and recipe.name in STRUCTURES:
        smoothing = Smoothing(
            given.get("shrinkage") or 0.0, given.get("pooling", 0.0), given["unbiased"]
        )
        blocks.append(GaussianBlock(smoothing, no_moments(STRUCTURES[recipe.name])))
    elif width and recipe.name == "BernoulliNB":
        blocks.append(BernoulliBlock(alpha, given["binarize"]))
    elif width:
        blocks.append(
            MultinomialBlock(alpha, recipe.name == "ComplementNB", given.get("norm", False))
        )
    if schema.positions(Kind.CATEGORICAL):
        blocks.append(CategoricalBlock(alpha))
    blocks += [TextBlock(position, alpha) for position in range(len(schema.positions(Kind.TEXT)))]
    return Model(recipe, schema, rule, tuple(blocks))


def refitted(model: Model, recipe: Recipe, rule: Rule) -> Model:
    """A textbook model's statistics under other parameters."""
    blocks = tuple(
        replace(block, **{name: getattr(blank, name) for name in _SETTINGS if hasattr(blank, name)})  # type: ignore[type-var]
        for block, blank in zip(
            model.blocks, template(recipe, model.schema, rule).blocks, strict=True
        )
    )
    return replace(model, recipe=recipe, rule=rule, blocks=blocks)


@cache
def no_moments(structure: Structure) -> Moments:
    return measure(np.empty((0, 0)), np.empty(0, np.int64), None, 0, structure)


def _checked(name: str, value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if name == "alpha" and isinstance(value, list | tuple | np.ndarray):
        value = np.array(value, np.float64)
        if value.ndim == 1 and (value >= 0).all() and np.isfinite(value).all():
            return value
    choices, kind, low, high, wanted = _ALLOWED[name]
    if isinstance(value, str | bool | None):
        if value in choices:
            return value
    elif isinstance(value, kind) and low <= value <= high:
        return value
    raise ValueError(f"{name} must be {wanted}, not {value!r}.")


_HUGE = 1e300
_TRUTH = ((True, False), (), 0, 0, "True or False")
_NUMBER, _WHOLE = (float, int, Real), (int, Integral)
# For each parameter: its named values; its numeric type and range; and all that in words.
_ALLOWED: dict[str, tuple[Any, Any, Any, Any, str]] = {
    "shrinkage": ((None, "auto"), _NUMBER, 0, 1, 'None, "auto" or a number from 0 to 1'),
    "pooling": ((), _NUMBER, 0, 1, "a number from 0 to 1"),
    "unbiased": _TRUTH,
    "norm": _TRUTH,
    "n_components": ((None,), _WHOLE, 1, _HUGE, "None or a positive integer"),
    "alpha": ((), _NUMBER, 0, _HUGE, "a finite number, 0 or more"),
    "binarize": ((None,), _NUMBER, -_HUGE, _HUGE, "None or a finite number"),
    "covariance": (("auto", *Structure), (), 0, 0, '"auto", "full", "shared" or "diagonal"'),
    "components": (("auto",), _WHOLE, 1, 1000, '"auto" or an integer from 1 to 1000'),
    "random_state": ((), _WHOLE, 0, _HUGE, "an integer, 0 or more"),
}
