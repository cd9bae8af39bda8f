"""What classifiers with a density over whole rows add."""

from typing import Any

import numpy as np

from posteriori.estimators.base import Classifier
from posteriori.model import prediction
from posteriori.model.sampling import sample
from posteriori.tables.batch import Array
from posteriori.tables.schema import Kind


class DensityClassifier(Classifier):
    def typicality(self, X: Any) -> Array:
        """(rows,): a p-value under the class that fits best. Small means "none of these"."""
        return self._apply(prediction.typicality, X)

    def sample(self, n: int, random_state: Any = None) -> tuple[Array, Array]:
        """Draw new rows: X of shape (n, columns) and y of shape (n,).

        X holds floats, or objects when a column is not numeric. Ignored columns are missing.
        """
        model = self.model_
        drawn, groups = sample(model, n, np.random.default_rng(random_state))
        numeric = set(model.schema.kinds) <= {Kind.NUMERIC, Kind.IGNORED}
        X = np.full((n, self.n_features_in_), np.nan, float if numeric else object)
        for j, name in enumerate(model.schema.names):
            if name in drawn:
                X[:, j] = drawn[name]
        return X, model.classes[groups]
