"""What a user says about columns: their kinds, and the values that mean a gap."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

from posteriori.tables.columns.gaps import as_missing_value
from posteriori.tables.columns.spelling import quoted
from posteriori.tables.kinds.verdicts import CATEGORICAL, NUMERIC, TEXT, Verdict
from posteriori.tables.names import find_column
from posteriori.tables.schema import Kind, MissingValue

_AS_ASKED = Verdict(Kind.IGNORED, "as asked")


def declared_kinds(
    names: Sequence[str], *, numeric: Any, categorical: Any, text: Any, ignore: Any
) -> dict[str, Verdict]:
    """Return the kinds that were asked for. Each argument is None, a column or several."""
    asked = [(NUMERIC, numeric), (CATEGORICAL, categorical), (TEXT, text), (_AS_ASKED, ignore)]
    declared: dict[str, Verdict] = {}
    for verdict, columns in asked:
        for column in _listed(columns):
            name = names[find_column(column, names)]
            earlier = declared.setdefault(name, verdict)
            if earlier != verdict:
                raise ValueError(
                    f"Column {quoted(name)} cannot be both {earlier.kind} and {verdict.kind}."
                )
    return declared


def declared_gaps(names: Sequence[str], missing_values: Any) -> dict[str, tuple[MissingValue, ...]]:
    """Return each column's missing values, given those of all columns or a mapping by column.

    >>> declared_gaps(["age", "site"], {"age": [-999, "Refused"]})
    {'age': (-999.0, 'refused')}
    """
    if not isinstance(missing_values, Mapping):
        values = _checked(missing_values)
        return dict.fromkeys(names, values) if values else {}
    by_name = {
        names[find_column(column, names)]: _checked(values)
        for column, values in missing_values.items()
    }
    return {name: values for name, values in by_name.items() if values}


def _checked(given: Any) -> tuple[MissingValue, ...]:
    """Return the values as a schema holds them. None and NaN are gaps already, and are dropped."""
    values = []
    for value in _listed(given):
        if value is None or (isinstance(value, Real) and math.isnan(value)):
            continue
        is_finite_number = isinstance(value, Real) and math.isfinite(value)
        if not is_finite_number and not isinstance(value, str):
            raise ValueError(
                f"missing_values takes finite numbers and texts, such as [-999], not {value!r}."
            )
        values.append(as_missing_value(value))
    return tuple(dict.fromkeys(values))


def _listed(given: Any) -> list[Any]:
    """Return None, one value or several as a list."""
    if given is None:
        return []
    if isinstance(given, Iterable) and not isinstance(given, str):
        return list(given)
    return [given]
