"""JSON Lines: one object a line, whose keys are the columns.

Python's parser reads them, since Arrow's refuses a key that holds now a number and now text.
"""

import json
import pickle
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from posteriori.files.cells import as_text
from posteriori.files.formats.text import Text
from posteriori.files.formats.typed import Typed
from posteriori.tables.columns import arrow
from posteriori.tables.columns.lookalikes import fold
from posteriori.tables.columns.spelling import first_few
from posteriori.tables.limits import MAX_FILE_COLUMNS, check_columns

BLOCK_BYTES = 2**20  # Small, because Python's dicts take many times the room of their text.
# A block is refused as too sparse only if it passes all three of these.
_MAX_SPARSE_KEYS = 1000
_MAX_SPARSE_CELLS = 10**7
_MAX_CELLS_PER_VALUE = 100
_DECODER = json.JSONDecoder(strict=False)


class Records(Typed):
    """A `Reader` that parses its file once, and keeps the columns in the file `scratch`."""

    unit = "record"

    def __init__(self, text: Text, scratch: Path) -> None:
        self._scratch = scratch
        types: dict[str, Any] = {}
        n_rows = 0
        with scratch.open("wb") as file:
            for records in _parse(text):
                found = dict.fromkeys(chain.from_iterable(records))
                _check_keys(text.name, len(found.keys() | types.keys()), records)
                columns = {key: _column([each.get(key) for each in records]) for key in found}
                for key, column in columns.items():
                    types[key] = _common_type(types.get(key, pa.null()), column.type)
                pickle.dump((len(records), columns), file)
                n_rows += len(records)
        if not types:
            raise ValueError(f"{text.name} is empty: its records have no keys.")
        self._types = types
        super().__init__(text.name, text.size, pa.schema(types), n_rows)

    def expect(self, names: Sequence[str]) -> None:
        """Add, as empty columns, those that no record has, unless that is all of them."""
        present = set(map(fold, self.columns))
        absent = [name for name in names if fold(name) not in present]
        if 0 < len(absent) < len(names):
            self._stored_names = [*self._stored_names, *absent]
            self._list_columns()
            listed = first_few(absent)
            self.notices.append(f"{self.name}: no record has {listed}, which counts as missing.")

    def tables(self, stored: Sequence[int], n_rows: int) -> Iterator[Any]:
        keys = [self._stored_names[j] for j in stored]
        with self._scratch.open("rb") as file:
            while file.peek(1):
                n_records, columns = pickle.load(file)
                for key in keys:
                    if key not in columns or columns[key].null_count == n_records:
                        columns[key] = pa.nulls(n_records, self._types.get(key, pa.null()))
                    elif self._types[key] == pa.large_string():
                        columns[key] = as_text(columns[key])
                table = pa.Table.from_arrays([columns[key] for key in keys], keys)
                yield from (table[at : at + n_rows] for at in range(0, n_records, n_rows))


def _parse(text: Text) -> Iterator[list[dict[str, Any]]]:
    """Yield the records of each block of lines."""
    number = 0
    for block, _ in text.blocks(BLOCK_BYTES):
        records = []
        for line in block.splitlines():
            number += 1
            if not line.strip():
                continue
            try:
                record = _DECODER.decode(line.decode())
                if not isinstance(record, dict):
                    raise ValueError("it is no object")
            except (ValueError, RecursionError) as error:
                raise ValueError(
                    f"{text.name}, line {number}: in JSON Lines each line is one whole object, and "
                    f"this one is not: {getattr(error, 'msg', error)}."
                ) from None
            records.append(record)
        if records:
            yield records


def _check_keys(name: str, n_keys: int, records: list[dict[str, Any]]) -> None:
    """Refuse keys that seldom repeat, which would make a table far larger than the file."""
    check_columns(n_keys, MAX_FILE_COLUMNS)
    if n_keys <= _MAX_SPARSE_KEYS:
        return
    n_cells = n_keys * len(records)
    n_values = sum(map(len, records))
    if n_cells > max(_MAX_SPARSE_CELLS, _MAX_CELLS_PER_VALUE * n_values):
        raise ValueError(
            f"{name} has at least {n_keys:,} keys, and a record has under 1 in 100 of them. Each "
            "key is a column, so move names that vary into the values."
        )


def _common_type(earlier: Any, later: Any) -> Any:
    """Return a key's type over two blocks. It is text if they differ as numbers and words do."""
    if pa.types.is_null(earlier):
        return later
    are_numbers = {earlier, later} == {pa.int64(), pa.float64()}
    are_nested = pa.types.is_nested(earlier) and pa.types.is_nested(later)
    if earlier == later or pa.types.is_null(later) or are_numbers or are_nested:
        return earlier
    return pa.large_string()


def _column(cells: list[Any]) -> Any:
    """Return an Arrow array in the type that all the cells share, or else of text."""
    types = set(map(type, cells)) - {type(None)}
    if not types:
        return pa.nulls(len(cells))
    valid = np.array([cell is not None for cell in cells])
    with suppress(pa.ArrowException, OverflowError):
        if types in ({bool}, {int}, {float}, {int, float}):
            dtype = float if float in types else next(iter(types))
            return arrow.from_numpy(np.array([cell or 0 for cell in cells], dtype), valid)
        if types in ({list}, {dict}):
            return pa.array(cells)
    texts = [cell if isinstance(cell, str) else json.dumps(cell) for cell in cells]
    return arrow.from_numpy(np.array(texts, object), valid)
