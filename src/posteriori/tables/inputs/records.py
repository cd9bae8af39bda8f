"""Dicts as rows."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from posteriori.tables.batch import Array
from posteriori.tables.columns.spelling import quoted
from posteriori.tables.columns.types import REAL_TYPES
from posteriori.tables.inputs.table import ColumnTable
from posteriori.tables.schema import Kind, Schema

Record = Mapping[Any, Any]


class Records(ColumnTable):
    """The values under `keys`, with None where a record lacks one."""

    def __init__(self, records: Sequence[Record], keys: Sequence[str]) -> None:
        super().__init__(keys, len(records), keys)
        self._records = records

    def rows(self) -> Sequence[Sequence[Any]]:
        return [list(map(record.get, self.data)) for record in self._records]

    def _convert(self, key: Any) -> Array:
        cells = [record.get(key) for record in self._records]
        types = set(map(type, cells))
        if float in types and types <= REAL_TYPES:
            return np.array(cells, np.float64)
        if types == {int}:
            numbers = np.array(cells)
            if numbers.dtype.kind in "iu":  # Else some are too large for NumPy's integers.
                return numbers
        return np.fromiter(cells, object, len(cells))


def is_records(X: Any) -> bool:
    """Return whether X is a dict or a list of dicts."""
    if isinstance(X, list | tuple):
        return bool(X) and isinstance(X[0], Mapping)
    # A sparse matrix in the DOK format is a dict too.
    return type(X) is dict or (isinstance(X, Mapping) and not hasattr(X, "shape"))


def as_records(X: Any, schema: Schema | None) -> Records:
    """Return a dict or a list of dicts under the schema's columns, or else under all their keys."""
    records = X if isinstance(X, list | tuple) else [X]
    if schema and type(X) is dict and X.keys() <= schema.name_set:
        return Records(records, schema.names)
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            found = type(record).__name__
            raise ValueError(
                f"Row {row} (counting from 0) is a {found}, among rows that are dicts."
            )
    keys = dict.fromkeys(chain.from_iterable(records))
    if not all(isinstance(key, str) for key in keys):
        # To a model that was fitted on an array, the key 0 is the column x0.
        prefix = "x" if schema and not schema.named else ""
        spelled = {key: key if isinstance(key, str) else f"{prefix}{key}" for key in keys}
        records = [{spelled[key]: cell for key, cell in record.items()} for record in records]
        keys = dict.fromkeys(spelled.values())
    if schema is None:
        return Records(records, list(keys))
    names = schema.packed(keys)
    _check_keys(keys, names, schema)
    return Records(records, names)


def _check_keys(keys: Mapping[str, None], names: Sequence[str], schema: Schema) -> None:
    """Refuse records with no key of the model, and warn of what may be a misspelt key.

    Spare keys are skipped and absent ones are missing, but the two together suggest a slip.
    """
    spare = [key for key in keys if key not in schema.keys]
    if not spare:
        return
    if len(spare) == len(keys):
        raise ValueError(
            f"No key of X, such as {quoted(spare[0])}, is a column of the model, "
            f"such as {quoted(names[0])}."
        )
    unused = schema.names_of(Kind.IGNORED)
    absent = [name for name in names if name not in keys and name not in unused]
    if absent:
        warnings.warn(
            f"The key {quoted(spare[0])} is no column of the model, and is skipped. "
            f"The column {quoted(absent[0])} has no key, and counts as missing.",
            stacklevel=2,
        )
