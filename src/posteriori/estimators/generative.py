"""What classifiers with a density over whole rows add."""

from typing import Any

import numpy as np

from posteriori.estimators.base import Classifier
from posteriori.model import prediction
from posteriori.model.sampling import sample
from posteriori.tables.batch import Array
from posteriori.tables.schema import Kind


class DensityClassifier(Classifier):
    """A classifier that can tell how typical a row is, and can draw new rows."""

    def typicality(self, X: Any) -> Array:
        """How ordinary each row is: a p-value under the class that fits it best.

        It is the largest `class_typicality` among the classes whose prior is not 0.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            The rows, of shape (n_samples, n_features). A dict is one row. An image of shape
            (..., n_features), or a DataArray, gets an answer for each pixel.

        Returns
        -------
        p_values : ndarray of shape (n_samples,)
            Small means "none of these classes".

        Examples
        --------
        >>> from posteriori import GaussianNB
        >>> model = GaussianNB().fit([[1], [3], [6], [8]], list("aabb"))
        >>> model.typicality([[2.5], [500]]) < 0.01
        array([False,  True])
        """
        return self._apply(prediction.typicality, X)

    def class_typicality(self, X: Any) -> Array:
        """Whether each row could belong to each class: a p-value for every pair.

        Each class is tested on its own, without priors, so a row may suit several or none.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            The rows, of shape (n_samples, n_features). A dict is one row. An image of shape
            (..., n_features), or a DataArray, gets an answer for each pixel.

        Returns
        -------
        p_values : ndarray of shape (n_samples, n_classes)
            The chance that a new row of the class would look at least this odd, in the order of
            `classes_`. Small means "not this class".

        Examples
        --------
        >>> from posteriori import GaussianNB
        >>> model = GaussianNB().fit([[1], [2], [3], [16], [17], [18]], list("aaabbb"))
        >>> model.class_typicality([[2.5], [500]]) < 0.05
        array([[False,  True],
               [ True,  True]])
        """
        return self._apply(prediction.class_typicality, X)

    def sample(self, n: int, random_state: Any = None) -> tuple[Array, Array]:
        """Draw new rows from the model.

        Parameters
        ----------
        n : int
            How many.
        random_state : int, Generator or None, default=None
            Seeds the draws.

        Returns
        -------
        X : ndarray of shape (n, n_features)
            Floats, or objects when a column is not numeric. Ignored columns are missing.
        y : ndarray of shape (n,)
            Their labels.

        Examples
        --------
        >>> from posteriori import GaussianNB
        >>> model = GaussianNB().fit([[1], [3], [6], [8]], list("aabb"))
        >>> X, y = model.sample(5, random_state=0)
        >>> X.shape, y.shape
        ((5, 1), (5,))
        """
        model = self.model_
        drawn, labels = sample(model, n, np.random.default_rng(random_state))
        is_numeric = set(model.schema.kinds) <= {Kind.NUMERIC, Kind.IGNORED}
        X = np.full((n, len(model.schema.names)), np.nan, float if is_numeric else object)
        for j, name in enumerate(model.schema.names):
            if name in drawn:
                X[:, j] = drawn[name]
        return X, model.classes[labels]
