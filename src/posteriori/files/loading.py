"""From a piece of a file to a batch."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from posteriori.files import cells
from posteriori.files.formats.delimited import Delimited
from posteriori.files.matching import match_columns, match_schema
from posteriori.files.reader import Piece, Reader
from posteriori.files.target import read_target
from posteriori.tables.batch import Array, Batch
from posteriori.tables.columns import arrow
from posteriori.tables.columns.factors import Coded, factorise
from posteriori.tables.columns.groups import group_keys
from posteriori.tables.columns.lookalikes import fold
from posteriori.tables.columns.numeric import is_word, read_numbers
from posteriori.tables.columns.spelling import (
    MISSING,
    CellError,
    NumberError,
    infinite_cell,
    quoted,
)
from posteriori.tables.columns.times import part_columns
from posteriori.tables.columns.types import as_array
from posteriori.tables.labels import sort_classes
from posteriori.tables.numbers import Columns, blank_numbers
from posteriori.tables.reading import read_categories, read_numeric, read_text
from posteriori.tables.schema import Kind, Schema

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
        self.reader = reader
        self.schema = schema
        left_out = {reason: name for name, reason in schema.reasons.items() if target}
        self._roles = target, left_out.get(GROUPS), left_out.get(WEIGHTS)
        self._keep = keep
        unread = [] if target or schema.target is None else [schema.target]
        features = match_schema(reader, schema, [target] if target else [], [*unread, *keep])
        others = [name for name in (*self._roles, *keep) if name and name not in schema.time_parts]
        found = dict(zip(others, match_columns(reader, others), strict=True))
        self.wanted = sorted({*features.values(), *found.values()})

        # Where each column is in a parsed piece, to whose end the parts of timestamps are added.
        place = {position: at for at, position in enumerate(self.wanted)}
        self._features = {name: place[position] for name, position in features.items()}
        self._timestamps = [name for name in schema.timestamps if name in features]
        parts = [part for name in self._timestamps for part in schema.timestamps[name]]
        self._features |= {part: at for at, part in enumerate(parts, len(self.wanted))}
        self._others = self._features | {name: place[position] for name, position in found.items()}

        # At prediction an unknown level is missing anyway, and "NA" may be one the model knows.
        spelled = MISSING if target is not None and isinstance(reader, Delimited) else frozenset()
        self._levels = partial(cells.trimmed, missing=spelled | {""})
        plain_numbers = set(schema.names_of(Kind.NUMERIC)).difference(parts, schema.grades)
        self._numeric = sorted({features[name] for name in plain_numbers} - set(found.values()))
        if WEIGHTS in left_out:
            self._numeric.append(found[left_out[WEIGHTS]])

    def load(self, piece: Piece) -> Loaded:
        table = self.reader.parse(piece, self.wanted, self._numeric)
        notices: list[str] = []
        table = self._with_parts(table, notices.append)
        n_read = len(table)
        rows = np.arange(n_read)  # Where in the piece each row of the batch is.
        kept = {name: cells.as_text(table[self._others[name]]) for name in self._keep}
        labels = None
        target = self._roles[0]
        if target is not None:
            codes, classes = read_target(table.column(self._others[target]), piece.last)
            if (codes < 0).any():
                rows = np.flatnonzero(codes >= 0)
                table = table.take(arrow.from_numpy(rows))
                kept = {name: each.take(arrow.from_numpy(rows)) for name, each in kept.items()}
            labels = sort_classes(codes[rows], classes)
        try:
            try:
                batch = self._batch(table, notices.append)
            except NumberError:
                if target is not None:
                    raise
                batch = self._batch(
                    self._without_notes(table, piece, notices.append), notices.append
                )
        except CellError as error:
            row = int(rows[error.row])
            problem = self._problem(error, is_at_top=piece.number == 0 and row == 0)
            where = f"{self.reader.where(piece, row)}, column {quoted(error.column)}"
            raise ValueError(f"{where}: {problem}") from None
        except TypeError as error:
            raise ValueError(f"{self.reader.name}: {error}") from None
        weights = batch.weights
        if piece.weights is not None and target is not None:
            weights = piece.weights[rows] if weights is None else piece.weights[rows] * weights
        batch = replace(batch, labels=labels, weights=weights)
        return Loaded(batch, kept, n_read - len(table), piece.done, notices)

    def _with_parts(self, table: Any, note: Callable[[str], None]) -> Any:
        for name in self._timestamps:
            parts = part_columns(table[self._features[name]], self.schema.timestamps[name], note)
            for part, column in parts.items():
                table = table.append_column(part, _to_arrow(column))
        return table

    def _batch(self, table: Any, note: Callable[[str], None]) -> Batch:
        """Return the rows of a parsed piece, without their labels."""

        def column(position: int) -> Any:
            return table.column(self._features[self.schema.names[position]])

        _, group, weight = self._roles
        return Batch(
            numeric=blank_numbers(self._numbers(table, note), self.schema),
            categorical=read_categories(column, self.schema, len(table), self._levels),
            text=read_text(column, self.schema),
            weights=None if weight is None else self._weights(table[self._others[weight]], weight),
            groups=None if group is None else self._groups(table[self._others[group]], group),
        )

    def _without_notes(self, table: Any, piece: Piece, note: Callable[[str], None]) -> Any:
        """Return the piece less the words among the numbers of rows that training would leave out.

        Those are rows without a label among rows with one, such as a remark below a table.
        """
        if fold(self.schema.target or "") not in map(fold, self.reader.columns):
            return table
        labels = self.reader.parse(piece, match_columns(self.reader, [self.schema.target or ""]))
        unlabelled = read_target(labels.column(0), piece.last)[0] < 0
        if unlabelled.all():
            return table
        for name in self.schema.names_of(Kind.NUMERIC):
            at = self._features[name]
            if name in self.schema.grades or not arrow.is_string(table[at]):
                continue
            codes, levels = factorise(table[at])
            words = [j for j, text in enumerate(levels) if is_word(text, self.reader.notation)]
            is_note = unlabelled & np.isin(codes, words)
            if is_note.any():
                row = int(is_note.argmax())
                note(
                    f"{self.reader.where(piece, row)}: the row has no label, so "
                    f"{quoted(levels[codes[row]])} is taken for a remark, and counts as missing."
                )
                others = arrow.from_numpy(np.arange(len(table)), valid=~is_note)
                table = table.set_column(at, table.column_names[at], table[at].take(others))
        return table

    def _problem(self, error: CellError, is_at_top: bool) -> str:
        """Return what is wrong with a cell, with advice that fits the command line."""
        if not isinstance(error, NumberError):
            return error.problem
        if error.other_mark:
            mend = (
                f"The decimal mark was taken to be {self.reader.notation.decimal!r}, with no "
                "thousands separator. Correct the cell, or give the decimal mark with --decimal."
            )
        elif any(map(str.isdigit, error.cell)):
            mend = "Write just the number, or empty the cell. --ignore fits without the column."
        else:
            mend = "Correct the cell or, if it means a gap, give it with --missing."
        if is_at_top and isinstance(self.reader, Delimited):
            mend += " If this row is more of the header, skip it with --skip-rows."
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
        table = table.select([self._features[name] for name in names])
        if set(table.schema.types) == {pa.float64()} and not self.schema.grades:
            (rows,) = table.combine_chunks().to_batches()
            block = rows.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        else:
            columns = [
                read_numeric(
                    cells.cast_numbers(column, notation), name, self.schema, notation, note
                )
                for name, column in zip(names, table.columns, strict=True)
            ]
            block = Columns(columns, range(len(table)))
        numbers = np.asarray(block)
        if np.isinf(numbers).any():
            row, j = np.argwhere(np.isinf(numbers))[0]
            raise infinite_cell(names[j], int(row))
        return numbers


def _to_arrow(column: Array | Coded) -> Any:
    if not isinstance(column, Coded):
        return arrow.from_numpy(column, valid=~np.isnan(column))
    codes = arrow.from_numpy(column.codes, valid=column.codes >= 0)
    return pa.DictionaryArray.from_arrays(codes, arrow.from_strings(column.values))
