"""Taking X and y from a caller, with the checks and errors that scikit-learn's users expect."""

from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d, validate_data

from posteriori.tables.inputs.lazy import is_lazy
from posteriori.tables.known import KnownLevels
from posteriori.tables.memory import names_match, read_batch
from posteriori.tables.schema import Schema
from posteriori.tables.source import Source, Stream
from posteriori.training import distributed


def check_columns(estimator: Any, X: Any, schema: Schema) -> None:
    """Apply scikit-learn's rule: X must have the same names as in the fit, in the same order.

    Its own check is slow, so it runs only when a quick one leaves doubt.
    """
    if type(X) is np.ndarray:
        if not schema.named and X.shape[1:] == (len(schema.names),):
            return
    else:
        if is_lazy(X):
            X = distributed.outline(X)
        if names_match(X, schema):
            return
    # A table with timestamps may have either of two widths, which reading it checks.
    check_width = len(getattr(X, "shape", ())) == 2 and not schema.time_parts
    validate_data(estimator, X, reset=False, skip_check_array=True, ensure_2d=check_width)


def labelled_source(
    estimator: Any,
    X: Any,
    schema: Schema,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    known: KnownLevels | None = None,
) -> Source:
    """Return the rows with their labels, whether they are in memory or a Dask collection."""
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    if is_lazy(X):
        return distributed.source_of(X, schema, y, sample_weight, groups, known)
    for name, column in (("y", y), ("sample_weight", sample_weight), ("groups", groups)):
        if is_lazy(column):
            distributed.check_beside_local(column, name)
    if _is_two_dimensional(y):
        y = column_or_1d(y, warn=True)
    return Stream.of(read_batch(X, schema, y, sample_weight, groups, known=known))


def _is_two_dimensional(y: Any) -> bool:
    if isinstance(y, list):
        return bool(np.ndim(y[:1]) == 2)
    return len(getattr(y, "shape", ())) == 2
