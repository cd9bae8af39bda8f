"""From a piece of a file to a batch."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from posteriori.files import cells
from posteriori.files.delimited import Delimited
from posteriori.files.matching import match_columns, match_schema
from posteriori.files.reader import Piece, Reader
from posteriori.files.target import read_target
from posteriori.tables import arrow
from posteriori.tables.batch import Array, Batch
from posteriori.tables.columns import infinite_cell, read_categories, read_text
from posteriori.tables.factors import Coded
from posteriori.tables.gaps import blank_numbers
from posteriori.tables.groups import group_keys
from posteriori.tables.labels import sort_classes
from posteriori.tables.numbers import Columns, as_array, read_numbers
from posteriori.tables.schema import Kind, Schema
from posteriori.tables.spelling import MISSING, CellError, NumberError, quoted

# A schema's reasons for leaving these columns out. Labelled rows are then read with them.
GROUPS, WEIGHTS = "the groups", "the weights"


class Loaded(NamedTuple):
    """`unlabelled` counts the rows that were left out; `done` is the share of the file read."""

    batch: Batch
    kept: dict[str, Any]
    unlabelled: int
    done: float
    notices: list[str]


class Loader:
    """Reads one file by a schema. `load` may run on several threads at once."""

    def __init__(
        self, reader: Reader, schema: Schema, target: str | None, keep: Sequence[str]
    ) -> None:
        self.reader, self.schema = reader, schema
        left_out = {reason: name for name, reason in schema.reasons.items() if target}
        self._roles = target, left_out.get(GROUPS), left_out.get(WEIGHTS)
        unread = [] if target or schema.target is None else [schema.target]
        features = match_schema(reader, schema, [target] if target else [], [*unread, *keep])
        others = [name for name in (*self._roles, *keep) if name is not None]
        found = dict(zip(others, match_columns(reader, others), strict=True))
        self.wanted = sorted({*features.values(), *found.values()})
        place = {position: at for at, position in enumerate(self.wanted)}
        self._features = {j: place[position] for j, position in features.items()}
        self._others = {name: place[position] for name, position in found.items()}
        self._keep = keep
        numeric = {features[j] for j in schema.positions(Kind.NUMERIC)}
        # At prediction an unknown level is missing anyway, and "NA" may be one the model knows.
        spelled = MISSING if target is not None and isinstance(reader, Delimited) else frozenset()
        self._levels = partial(cells.trimmed, missing=spelled | {""})
        self._numeric = sorted(numeric - set(found.values()))
        if WEIGHTS in left_out:
            self._numeric.append(found[left_out[WEIGHTS]])

    def load(self, piece: Piece) -> Loaded:
        table = self.reader.parse(piece, self.wanted, self._numeric)
        n_read, rows, labels = len(table), None, None
        target, group, weight = self._roles
        if target is not None:
            codes, classes = read_target(table.column(self._others[target]), piece.last)
            if (codes < 0).any():
                rows = np.flatnonzero(codes >= 0)
                table, codes = table.take(arrow.from_numpy(rows)), codes[rows]
            labels = sort_classes(codes, classes)

        def column(position: int) -> Any:
            return table.column(self._features[position])

        notices: list[str] = []
        try:
            numeric = blank_numbers(self._numbers(table, notices.append), self.schema)
            categories = read_categories(column, self.schema, len(table), self._levels)
            text = read_text(column, self.schema)
            groups = None if group is None else self._groups(table[self._others[group]], group)
            weights = None if weight is None else self._weights(table[self._others[weight]], weight)
        except CellError as error:
            where = self.reader.where(piece, error.row if rows is None else int(rows[error.row]))
            raise ValueError(
                f"{where}, column {quoted(error.column)}: {self._problem(error)}"
            ) from None
        except TypeError as error:
            raise ValueError(f"{self.reader.name}: {error}") from None
        kept = {name: cells.as_text(table[self._others[name]]) for name in self._keep}
        batch = Batch(numeric, categories, text, labels, weights, groups=groups)
        return Loaded(batch, kept, n_read - len(table), piece.done, notices)

    def _problem(self, error: CellError) -> str:
        """With advice that fits the command line."""
        if not isinstance(error, NumberError):
            return error.problem
        mend = (
            "Correct the cell or, if it means a gap, give it with --missing. To do without the "
            "column, give it with --ignore."
        )
        if error.other_mark:
            mend = (
                f"The decimal mark was taken to be {self.reader.notation.decimal!r}, with no "
                "thousands separator. Correct the cell, or give the decimal mark with --decimal."
            )
        return f"{quoted(error.cell)} is not a number. {mend}"

    def _groups(self, column: Any, name: str) -> Array:
        codes, levels = self._levels(column)
        return group_keys(Coded(codes, levels.tolist()), name)

    def _weights(self, column: Any, name: str) -> Array:
        notation = self.reader.notation
        numbers = read_numbers(cells.cast_numbers(column, notation), name, notation)
        weights = as_array(numbers).astype(np.float64)
        if (wrong := ~np.isfinite(weights) | (weights < 0)).any():
            raise CellError(name, int(wrong.argmax()), "a weight must be a number, 0 or more.")
        return weights

    def _numbers(self, table: Any, note: Callable[[str], None]) -> Array:
        names, notation = self.schema.names_of(Kind.NUMERIC), self.reader.notation
        if not names or not len(table):
            return np.empty((len(table), len(names)))
        table = table.select([self._features[j] for j in self.schema.positions(Kind.NUMERIC)])
        if set(table.schema.types) == {pa.float64()}:
            (rows,) = table.combine_chunks().to_batches()
            block = rows.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        else:
            gaps = self.schema.missing_values
            columns = [
                read_numbers(
                    cells.cast_numbers(column, notation), name, notation, gaps.get(name, ()), note
                )
                for name, column in zip(names, table.columns, strict=True)
            ]
            block = Columns(columns, range(len(table)))
        numbers = np.asarray(block)
        if np.isinf(numbers).any():
            row, j = np.argwhere(np.isinf(numbers))[0]
            raise infinite_cell(names[j], int(row))
        return numbers
