"""Telling the user what the data forced on a textbook Gaussian model."""

import numpy as np

from posteriori.densities.textbook import Derived, Smoothing
from posteriori.model.wording import listing
from posteriori.statistics.moments import Moments, Structure
from posteriori.tables.batch import Array
from posteriori.tables.schema import Kind, Schema

# No fixed setting is safe to advise: shrinkage helps with genes, and ruins a model of spectra.
_COMPARE = "Use evaluate to compare it with the tuned model, which chooses its own regularisation."
# With fewer degrees of freedom, a covariance stretches a new row's squared distance over twofold.
_MIN_FREEDOM_PER_COLUMN = 2
# So few columns make a worked example rather than a model that will be trusted.
_MAX_EXAMPLE_WIDTH = 4
_MAX_LISTED_CLASSES = 5


def repair_warnings(
    moments: Moments, smoothing: Smoothing, derived: Derived, schema: Schema, classes: Array
) -> list[str]:
    """Return a warning for each kind of repair that was made, and one if rows are scarce."""
    repairs = derived.repairs
    is_shared = moments.structure is Structure.SHARED
    found = []
    if repairs.borrowed and is_shared:
        found.append(
            "The shared covariance is singular: there are too few rows for the columns, or "
            "some of them all but determine others. It was shrunk toward its diagonal. " + _COMPARE
        )
    elif repairs.borrowed:
        found.append(
            f"Class {listing(classes[repairs.borrowed])}: too few distinct rows, or too little "
            "variation, for a covariance of its own. It borrows spread pooled over all classes."
        )

    if scarce := _short_of_rows(moments, smoothing, derived):
        if is_shared:
            subject = "The shared covariance"
        elif len(scarce) > 1:
            subject = f"Each of the classes {listing(classes[scarce])}"
        else:
            subject = f"Class {listing(classes[scarce])}"
        found.append(
            f"{subject} has too few rows for {len(derived.gaussians.columns):,} columns, so the "
            f"probabilities will be far too sure. {_COMPARE}"
        )

    if repairs.floored:
        if is_shared:
            where = f"{_column_names(repairs.floored[0], schema)} in every class"
        else:
            where = _columns_by_class(repairs.floored, schema, classes)
        found.append(
            f"Constant column {where}. Its variance there gets a small floor, so it can decide "
            "a prediction alone. Check that it does not give the label away."
        )

    if repairs.unseen:
        where = _columns_by_class(repairs.unseen, schema, classes)
        found.append(f"No values, or just one, for column {where}. Others stand in.")
    return found


def _short_of_rows(moments: Moments, smoothing: Smoothing, derived: Derived) -> list[int]:
    """Return the positions of the unregularised covariances that have too few rows to trust."""
    width = len(derived.gaussians.columns)
    is_at_risk = smoothing.is_exact and moments.structure is not Structure.DIAGONAL
    if not is_at_risk or width <= _MAX_EXAMPLE_WIDTH:
        return []
    freedom = np.maximum(moments.rows - 1, 0)
    if moments.structure is Structure.SHARED:
        freedom = freedom.sum(keepdims=True)
    is_short = (freedom > 0) & (freedom < _MIN_FREEDOM_PER_COLUMN * width)
    is_short[derived.repairs.borrowed] = False  # These have a warning of their own.
    return list(is_short.nonzero()[0])


def _column_names(columns: list[int], schema: Schema) -> str:
    """Return a listing of these numeric columns."""
    names = schema.names_of(Kind.NUMERIC)
    return listing(names[j] for j in columns)


def _columns_by_class(columns_of: dict[int, list[int]], schema: Schema, classes: Array) -> str:
    """Return a phrase such as "'x0' in class 'a'; 'x1' in class 'b'"."""
    parts = [
        f"{_column_names(columns, schema)} in class {listing(classes[[k]])}"
        for k, columns in list(columns_of.items())[:_MAX_LISTED_CLASSES]
    ]
    if len(columns_of) > _MAX_LISTED_CLASSES:
        parts.append(f"and {len(columns_of) - _MAX_LISTED_CLASSES} more classes")
    return "; ".join(parts)
