"""SPSS and Stata files, whose codes have value labels."""

import codecs
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from posteriori.files.formats.typed import InMemory
from posteriori.files.reader import Piece
from posteriori.tables.batch import Array
from posteriori.tables.columns import arrow
from posteriori.tables.columns.factors import factorise, relevel
from posteriori.tables.columns.spelling import quoted

# The display formats of dates, the day from which each counts, and the seconds in its unit.
_CALENDARS = (
    (r"[AEJS]?DATE|YMDHMS|MOYR|QYR|WKYR", "1582-10-14", 1),  # SPSS
    (r"%-?t?d", "1960-01-01", 86_400),  # Stata's days
    (r"%-?t[cC]", "1960-01-01", 0.001),  # Stata's clock
)


class Labelled(InMemory):
    """A `Reader` of a .sav or .dta file. Codes that it declares missing are missing."""

    def __init__(self, path: Path, name: str, program: str, encoding: str | None) -> None:
        try:
            import pyreadstat
        except ModuleNotFoundError as error:
            raise ImportError(
                f"{name} is a file of {program}, which needs the readstat extra. In a checkout of "
                'posteriori: pip install ".[readstat]"'
            ) from error
        read: Any = pyreadstat.read_sav if program == "SPSS" else pyreadstat.read_dta
        if encoding:  # The library knows only the standard spelling of each.
            encoding = codecs.lookup(encoding).name.replace("_", "-")
        try:
            # Its own conversion of dates gives up on the file if one of them is impossible.
            columns, metadata = read(
                path,
                encoding=encoding,
                output_format="dict",
                disable_datetime_conversion=True,
            )
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
            raise ValueError(
                f"{name} cannot be read as a file of {program}: {quoted(error)}. Save it again "
                "or, if its text is at fault, give --encoding."
            ) from None
        formats = metadata.original_variable_types
        typed = {key: _with_dates(cells, formats.get(key) or "") for key, cells in columns.items()}
        super().__init__(name, path.stat().st_size, pa.table(typed))
        labels = metadata.variable_value_labels
        self._labels = {j: labels[column] for j, column in enumerate(columns) if column in labels}
        # Labels on some values only, such as the ends of a scale, leave a column numeric.
        self._scales = {j for j in self._labels if _is_scale(self.table[j], self._labels[j])}

    def parse(
        self, piece: Piece, wanted: Sequence[int], numeric: Collection[int] | None = None
    ) -> Any:
        table = super().parse(piece, wanted)
        if numeric is None:
            numeric = self._scales
        for at, j in enumerate(wanted):
            if j in self._labels and j not in numeric:
                table = table.set_column(at, self.columns[j], _label(table[at], self._labels[j]))
        return table


def _with_dates(cells: Any, display_format: str) -> Any:
    """Return the cells as timestamps if their format is a date's. Impossible ones are missing."""
    for pattern, epoch, seconds_per_unit in _CALENDARS:
        if re.match(pattern, display_format):
            start = np.datetime64(epoch, "s").astype(np.int64)
            seconds = start + np.array(cells, np.float64) * seconds_per_unit
            first, last = np.array(["0001-01-01", "9999-12-31"], "M8[s]").astype(np.int64)
            possible = (first <= seconds) & (seconds <= last)
            whole = np.where(possible, seconds, 0).astype(np.int64)
            return arrow.from_numpy(whole, possible).cast(pa.timestamp("s"))
    return cells


def _is_scale(column: Any, labels: dict[Any, str]) -> bool:
    """Return whether a column holds numbers, of which some have no label."""
    if not arrow.is_number(column):
        return False
    _, values = _codes(column)
    return not set(values) <= set(labels)


def _codes(column: Any) -> tuple[Array, Array]:
    """Return codes and levels, with numbers as floats since integers bring unused levels."""
    return factorise(column.cast(pa.float64()) if arrow.is_number(column) else column)


def _label(column: Any, labels: dict[Any, str]) -> Any:
    """Return the column as categories. A code without a label stands for itself."""
    codes, values = _codes(column)
    texts = [
        labels.get(value) or (value if isinstance(value, str) else f"{value:.15g}")
        for value in values.tolist()
    ]
    return arrow.from_codes(*relevel(codes, texts))
