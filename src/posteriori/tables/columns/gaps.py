"""Turning the values that a user declared to mean a gap, such as -999, into missing cells."""

from collections.abc import Collection
from typing import Any

import numpy as np

from posteriori.tables.batch import Array
from posteriori.tables.columns.factors import relevel
from posteriori.tables.columns.lookalikes import plain_spelling
from posteriori.tables.columns.spelling import PLAIN
from posteriori.tables.schema import MissingValue


def as_missing_value(value: Any) -> MissingValue:
    """Return the form in which a value is compared: a float if it reads as one, or else text.

    >>> [as_missing_value(each) for each in (-999, "-999.0", " Refused")]
    [-999.0, -999.0, 'refused']
    """
    if not isinstance(value, str):
        return float(value)
    number = PLAIN.read(value)
    if number is None or not np.isfinite(number):
        return plain_spelling(value)
    return number


def blank_levels(
    codes: Array, levels: Array, missing_values: Collection[MissingValue]
) -> tuple[Array, Array]:
    """Return a column's codes and levels, less the levels that mean a gap."""
    if not missing_values:
        return codes, levels
    gaps = set(map(as_missing_value, missing_values))
    kept = [None if as_missing_value(level) in gaps else level for level in levels.tolist()]
    return relevel(codes, kept)
