"""Choosing columns, as a scikit-learn transformer."""

from collections.abc import Mapping
from itertools import compress
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted, validate_data

from posteriori.analysis.stepwise import Stepwise
from posteriori.estimators.gaussian import LinearDiscriminantAnalysis
from posteriori.tables.batch import Array
from posteriori.tables.inputs.records import as_records, is_records
from posteriori.tables.schema import Schema
from posteriori.tables.source import Stream


class StepwiseSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Stepwise discriminant analysis: keep the numeric columns that most lower Wilks' lambda.

    At each step the column with the largest partial F enters, if its test passes. The first always
    does. Categories and text are kept as they are. To judge the result, put the selector in a
    `Pipeline` and `evaluate` that, so that the choice is made again in each fold.

    Parameters
    ----------
    alpha : float, default=0.05
        The p-value to enter and to stay. Where columns outnumber rows and `max_columns` is None,
        it is divided by their number (Bonferroni), or noise would enter until the fit is perfect.
    max_columns : int, optional
        The most numeric columns to keep.
    direction : {"both", "forward"}, default="both"
        With "both", a column that later ones have made needless is removed.

    Attributes
    ----------
    order_ : list of str or int
        The chosen columns as they entered: names, or positions if X had none.
    steps_ : Table
        Each step's `action`, `column`, `wilks_lambda`, `f` and `p_value`, and an `adjusted_p_value`
        that allows for the choice of the best column (Bonferroni). It has `to_frame()`.

    Examples
    --------
    >>> X, y = [[5, 1], [7, 2], [6, 3], [7, 7], [5, 8], [6, 9]], list("aaabbb")
    >>> selector = StepwiseSelector().fit(X, y)
    >>> selector.order_, selector.transform([[6, 4]])
    ([1], array([[4]]))
    """

    def __init__(
        self,
        alpha: float = Stepwise.alpha,
        max_columns: int | None = Stepwise.max_columns,
        direction: str = Stepwise.direction,
    ) -> None:
        self.alpha = alpha
        self.max_columns = max_columns
        self.direction = direction

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose columns from the scatter within and between classes.

        Parameters
        ----------
        X : array, sparse matrix, data frame or list of dicts, of shape (rows, columns)
            A column with missing cells is tested on the rows that have it.
        y : array-like of shape (rows,)
        sample_weight : array-like of shape (rows,), optional
            A weight of 2 counts as the row twice.

        Returns
        -------
        self

        Examples
        --------
        >>> X, y = [[5, 1], [7, 2], [6, 3], [7, 7], [5, 8], [6, 9]], list("aaabbb")
        >>> StepwiseSelector().fit(X, y).get_support()
        array([False,  True])
        """
        stepwise = Stepwise(self.alpha, self.max_columns, self.direction)
        if y is None:
            raise ValueError("StepwiseSelector requires y to be passed, but the target y is None.")
        task = LinearDiscriminantAnalysis().as_task(X, y, sample_weight)
        found = stepwise.select(Stream.of(task.batch), task.schema)
        schema = task.schema
        self._remember_columns(X)
        if len(schema.given_names) != self.n_features_in_:
            raise ValueError(
                "A column of vectors cannot be chosen in part. Give one for each number."
            )
        positions = found.positions.tolist()
        self.order_ = [schema.names[j] for j in positions] if schema.named else positions
        self.steps_ = found.steps
        self._support = _kept_given_columns(schema, found.kept)
        return self

    def _remember_columns(self, X: Any) -> None:
        """Set `n_features_in_` and, if X has names, `feature_names_in_`."""
        if is_records(X):  # scikit-learn finds no columns in these.
            keys = as_records(X, None).header or ()
            self.feature_names_in_ = np.array(keys, object)
            self.n_features_in_ = len(keys)
        else:
            validate_data(self, X, skip_check_array=True)

    def transform(self, X: Any) -> Any:
        """Keep the chosen columns, in their first order.

        Parameters
        ----------
        X : array, sparse matrix, data frame or dicts, of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        kept : array, sparse matrix, data frame or dicts, of shape (n_samples, n_kept)
            A data frame stays one, with its names and kinds, and dicts keep their keys.

        Examples
        --------
        >>> X, y = [[5, 1], [7, 2], [6, 3], [7, 7], [5, 8], [6, 9]], list("aaabbb")
        >>> StepwiseSelector().fit(X, y).transform([[6, 4]])
        array([[4]])
        """
        check_is_fitted(self)
        if is_records(X):
            kept = set(self.get_feature_names_out())
            if isinstance(X, Mapping):
                return _with_keys(X, kept)
            return [_with_keys(record, kept) for record in X]
        if not hasattr(X, "columns"):
            return super().transform(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return _safe_indexing(X, np.flatnonzero(self._support).tolist(), axis=1)

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self._support

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _kept_given_columns(schema: Schema, is_kept: Array) -> Array:
    """Return a mask of the user's columns. A timestamp stays if any of its parts does."""
    kept = set(compress(schema.names, is_kept))
    kept |= {name for name, parts in schema.timestamps.items() if not kept.isdisjoint(parts)}
    return np.array([name in kept for name in schema.given_names])


def _with_keys(record: Mapping[Any, Any], names: set[str]) -> dict[Any, Any]:
    return {key: cell for key, cell in record.items() if str(key) in names}
