"""From a piece of a file to a batch."""

from collections.abc import Callable, Sequence
from dataclasses import replace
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
GROUPS = "the groups"
WEIGHTS = "the weights"


class Loaded(NamedTuple):
    """A piece as a batch, with the columns that are `kept` as text.

    `n_unlabelled` counts the rows that were left out, and `done` is the share of the file read.
    """

    batch: Batch
    kept: dict[str, Any]
    n_unlabelled: int
    done: float
    notices: list[str]


class Loader:
    """Reads one file by a schema. `load` may run on several threads at once."""

    def __init__(
        self, reader: Reader, schema: Schema, target: str | None, keep: Sequence[str]
    ) -> None:
        self.reader = reader
        self.schema = schema
        self._target = target
        self._keep = keep
        # Only labelled rows are read with their groups and weights.
        by_reason = {reason: name for name, reason in schema.reasons.items()} if target else {}
        self._group = by_reason.get(GROUPS)
        self._weight = by_reason.get(WEIGHTS)

        # Where each column is in the file.
        if target:
            features = match_schema(reader, schema, [target], keep)
        else:
            unread_target = [] if schema.target is None else [schema.target]
            features = match_schema(reader, schema, [], [*unread_target, *keep])
        other_names = [
            name
            for name in (target, self._group, self._weight, *keep)
            if name and name not in schema.time_parts
        ]
        others = dict(zip(other_names, match_columns(reader, other_names), strict=True))
        self.wanted = sorted({*features.values(), *others.values()})

        # Where each column is in a parsed piece, to whose end the parts of timestamps are added.
        place = {position: at for at, position in enumerate(self.wanted)}
        self._features = {name: place[position] for name, position in features.items()}
        self._timestamps = [name for name in schema.timestamps if name in features]
        parts = [part for name in self._timestamps for part in schema.timestamps[name]]
        self._features |= {part: at for at, part in enumerate(parts, len(self.wanted))}
        self._others = self._features | {name: place[position] for name, position in others.items()}

        # The columns that the parser may read as floats. One that is also kept stays text.
        plain_numbers = set(schema.names_of(Kind.NUMERIC)).difference(parts, schema.grades)
        self._numeric = sorted({features[name] for name in plain_numbers} - set(others.values()))
        if self._weight is not None:
            self._numeric.append(others[self._weight])

        # At prediction an unknown level is missing anyway, and "NA" may be one the model knows.
        self._missing_levels = frozenset({""})
        if target is not None and isinstance(reader, Delimited):
            self._missing_levels = MISSING

    def load(self, piece: Piece) -> Loaded:
        """Return a piece as a batch. A cell that cannot be read is refused by line and column."""
        notices: list[str] = []
        table = self.reader.parse(piece, self.wanted, self._numeric)
        table = self._with_parts(table, notices.append)
        n_read = len(table)
        rows = np.arange(n_read)  # Where in the piece each row of the batch is.
        labels = None
        if self._target is not None:
            codes, classes = read_target(table.column(self._others[self._target]), piece.last)
            if (codes < 0).any():
                rows = np.flatnonzero(codes >= 0)
                table = table.take(arrow.from_numpy(rows))
            labels = sort_classes(codes[rows], classes)
        try:
            batch = self._read_features(table, piece, notices.append)
        except CellError as error:
            raise self._refusal(error, piece, int(rows[error.row])) from None
        except TypeError as error:
            raise ValueError(f"{self.reader.name}: {error}") from None
        weights = batch.weights
        if piece.weights is not None and self._target is not None:
            weights = piece.weights[rows] if weights is None else piece.weights[rows] * weights
        batch = replace(batch, labels=labels, weights=weights)
        kept = {name: cells.as_text(table[self._others[name]]) for name in self._keep}
        return Loaded(batch, kept, n_read - len(table), piece.done, notices)

    def _read_features(self, table: Any, piece: Piece, note: Callable[[str], None]) -> Batch:
        """Return the rows without their labels. At prediction, remarks among numbers are gaps."""
        try:
            return self._batch(table, note)
        except NumberError:
            if self._target is not None:
                raise
        return self._batch(self._without_remarks(table, piece, note), note)

    def _with_parts(self, table: Any, note: Callable[[str], None]) -> Any:
        """Return a parsed piece with the parts of its timestamps as further columns."""
        for name in self._timestamps:
            parts = part_columns(table[self._features[name]], self.schema.timestamps[name], note)
            for part, column in parts.items():
                table = table.append_column(part, _to_arrow(column))
        return table

    def _batch(self, table: Any, note: Callable[[str], None]) -> Batch:
        """Return the rows of a parsed piece, without their labels."""

        def column(position: int) -> Any:
            return table.column(self._features[self.schema.names[position]])

        return Batch(
            numeric=blank_numbers(self._numbers(table, note), self.schema),
            categorical=read_categories(column, self.schema, len(table), self._factorise),
            text=read_text(column, self.schema),
            weights=None if self._weight is None else self._weights(table, self._weight),
            groups=None if self._group is None else self._groups(table, self._group),
        )

    def _without_remarks(self, table: Any, piece: Piece, note: Callable[[str], None]) -> Any:
        """Return the piece less the words among the numbers of rows that training would leave out.

        Those are rows without a label among rows with one, such as a remark below a table.
        """
        target = self.schema.target or ""
        if fold(target) not in map(fold, self.reader.columns):
            return table
        labels = self.reader.parse(piece, match_columns(self.reader, [target]))
        label_codes, _ = read_target(labels.column(0), piece.last)
        unlabelled = label_codes < 0
        if unlabelled.all():
            return table
        for name in self.schema.names_of(Kind.NUMERIC):
            at = self._features[name]
            if name in self.schema.grades or not arrow.is_string(table[at]):
                continue
            codes, levels = factorise(table[at])
            words = [j for j, text in enumerate(levels) if is_word(text, self.reader.notation)]
            is_remark = unlabelled & np.isin(codes, words)
            if is_remark.any():
                row = int(is_remark.argmax())
                note(
                    f"{self.reader.where(piece, row)}: the row has no label, so "
                    f"{quoted(levels[codes[row]])} is taken for a remark, and counts as missing."
                )
                column = arrow.null_unless(table[at], ~is_remark)
                table = table.set_column(at, table.column_names[at], column)
        return table

    def _refusal(self, error: CellError, piece: Piece, row: int) -> ValueError:
        """Return the error for a cell, with its line and with advice that fits the command line."""
        where = f"{self.reader.where(piece, row)}, column {quoted(error.column)}"
        if not isinstance(error, NumberError):
            return ValueError(f"{where}: {error.problem}")
        if error.other_mark:
            advice = (
                f"The decimal mark was taken to be {self.reader.notation.decimal!r}, with no "
                "thousands separator. Correct the cell, or give the decimal mark with --decimal."
            )
        elif any(map(str.isdigit, error.cell)):
            advice = "Write just the number, or empty the cell. --ignore fits without the column."
        else:
            advice = "Correct the cell or, if it means a gap, give it with --missing."
        is_first_row = piece.number == 0 and row == 0
        if is_first_row and isinstance(self.reader, Delimited):
            advice += " If this row is more of the header, skip it with --skip-rows."
        return ValueError(f"{where}: {quoted(error.cell)} is not a number. {advice}")

    def _factorise(self, column: Any) -> tuple[Array, Array]:
        return cells.trimmed(column, self._missing_levels)

    def _groups(self, table: Any, name: str) -> Array:
        codes, levels = self._factorise(table[self._others[name]])
        return group_keys(Coded(codes, levels.tolist()), name)

    def _weights(self, table: Any, name: str) -> Array:
        notation = self.reader.notation
        column = cells.cast_numbers(table[self._others[name]], notation)
        weights = as_array(read_numbers(column, name, notation)).astype(np.float64)
        is_wrong = ~np.isfinite(weights) | (weights < 0)
        if is_wrong.any():
            raise CellError(name, int(is_wrong.argmax()), "a weight must be a number, 0 or more.")
        return weights

    def _numbers(self, table: Any, note: Callable[[str], None]) -> Array:
        """Return the numeric columns as one array, and refuse an infinite cell."""
        names = self.schema.names_of(Kind.NUMERIC)
        if not names or not len(table):
            return np.empty((len(table), len(names)))
        table = table.select([self._features[name] for name in names])
        if set(table.schema.types) == {pa.float64()} and not self.schema.grades:
            (rows,) = table.combine_chunks().to_batches()
            block = rows.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        else:
            notation = self.reader.notation
            columns = []
            for name, column in zip(names, table.columns, strict=True):
                column = cells.cast_numbers(column, notation)
                columns.append(read_numeric(column, name, self.schema, notation, note))
            block = Columns(columns, range(len(table)))
        numbers = np.asarray(block)
        if np.isinf(numbers).any():
            row, j = np.argwhere(np.isinf(numbers))[0]
            raise infinite_cell(names[j], int(row))
        return numbers


def _to_arrow(part: Array | Coded) -> Any:
    """Return a part of a timestamp as an Arrow array."""
    if isinstance(part, Coded):
        return arrow.from_codes(part.codes, part.values)
    return arrow.from_numpy(part, valid=~np.isnan(part))
