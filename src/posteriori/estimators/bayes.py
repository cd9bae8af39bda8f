"""The default classifier."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from posteriori.estimators.generative import DensityClassifier
from posteriori.model.model import Model, Recipe
from posteriori.model.rule import Rule
from posteriori.tables.memory import infer_schema
from posteriori.tables.schema import Schema
from posteriori.tables.source import Source, Stream
from posteriori.training import recipes
from posteriori.training.stream import Backlog


class BayesClassifier(DensityClassifier):
    """A generative classifier that tunes itself, for any mix of numbers, categories and text.

    `covariance` ("full", "shared" or "diagonal") and `components` (the most clusters a class) fix
    what tuning would choose. `categorical` and `text` name columns, or give their positions, to
    override the kinds found in the data. Far from the data, probabilities return to the priors.

    >>> X = [[size, "north"] for size in (1, 2, 3)] + [[size, "south"] for size in (7, 8, 9)]
    >>> model = BayesClassifier().fit(X, list("aaabbb"))
    >>> model.predict([[2.5, None]]), model.predict_proba([[500, "north"]]).round(2)
    (array(['a'], dtype=object), array([[0.5, 0.5]]))
    """

    _name = recipes.TUNED
    _backlog: Backlog | None = None

    def __init__(
        self,
        *,
        covariance: str = "auto",
        components: int | str = "auto",
        categorical: Any = None,
        text: Any = None,
        priors: Any = None,
        costs: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.covariance = covariance
        self.components = components
        self.categorical = categorical
        self.text = text
        self.priors = priors
        self.costs = costs
        self.random_state = random_state

    def __getstate__(self) -> dict[str, Any]:
        """Without the rows that `partial_fit` keeps for tuning."""
        return {key: value for key, value in super().__getstate__().items() if key != "_backlog"}

    def _infer_schema(self, X: Any) -> Schema:
        return infer_schema(X, categorical=self.categorical, text=self.text)

    def _recipe(self) -> Recipe:
        seed = self.random_state
        if isinstance(seed, np.random.RandomState | np.random.Generator | None):
            seed = int(np.random.default_rng(seed).integers(2**31))
        settings = {"covariance": self.covariance, "components": self.components}
        return recipes.recipe(self._name, random_state=seed, **settings)

    def _adopt(self, model: Model) -> Self:
        self._backlog = None
        return super()._adopt(model)

    def _learn_more(
        self,
        recipe: Recipe,
        schema: Schema,
        rule: Rule,
        source: Source,
        finish: Callable[[Model], Model],
    ) -> Self:
        model = self._fitted and replace(self._fitted, rule=rule)
        for name in ("covariance", "components"):
            if model and recipe.parameters[name] != model.recipe.parameters[name]:
                raise ValueError(f"{name} cannot change between batches. Call fit to start again.")
        if not isinstance(source, Stream):
            return super()._learn_more(recipe, schema, rule, source, finish)
        (batch,) = source.batches()
        grown, backlog = (self._backlog or Backlog(model)).add(model, batch, recipe, schema, rule)
        self._adopt(finish(grown.including(model.classes) if model else grown))
        self._backlog = backlog
        return self
