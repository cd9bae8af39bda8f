"""A spreadsheet as CSV, line for row, so that one reader serves both."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import fastexcel
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from posteriori.files.formats.delimited import Delimited
from posteriori.files.formats.text import Text
from posteriori.files.matching import match_columns
from posteriori.files.reader import Options
from posteriori.tables.columns import arrow
from posteriori.tables.columns.spelling import quoted
from posteriori.tables.limits import MAX_FILE_COLUMNS, check_columns


def read_sheet(path: Path, name: str, options: Options, temporary: Callable[[], Path]) -> Delimited:
    """Return a reader of the named sheet, or of the first visible one with the needed columns."""
    first = None
    try:
        for reader in _sheet_readers(path, name, options, temporary):
            with suppress(ValueError):
                match_columns(reader, options.needs)
                return reader
            first = first or reader
    except fastexcel.FastExcelError as error:
        raise ValueError(
            f"{name} cannot be read as a spreadsheet: {quoted(error)}. Unpack it if it is a zip "
            "archive, or save it again as .xlsx or CSV."
        ) from None
    if first is None:
        raise ValueError(f"{name} is empty. It needs a header row and rows of data.")
    return first  # Reading it will name a column that it lacks.


def _sheet_readers(
    path: Path, name: str, options: Options, temporary: Callable[[], Path]
) -> Iterator[Delimited]:
    """Yield a reader of the named sheet, or else of each visible one. Empty sheets are skipped."""
    book = fastexcel.read_excel(path.read_bytes())
    sheets = book.sheet_names
    asked = options.sheet
    if asked is not None and asked not in sheets:
        listed = ", ".join(map(quoted, sheets))
        raise ValueError(f"{name} has no sheet {quoted(asked)}. Its sheets are {listed}.")
    # The sheet's numbers come with points, so a decimal comma in its text could not be told apart.
    decimal = "." if options.decimal == "." else None
    for sheet in sheets if asked is None else [asked]:
        texts = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string")
        if not texts.width or (asked is None and texts.visible != "visible"):
            continue
        check_columns(texts.width, MAX_FILE_COLUMNS)
        numbers = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float")
        text = Text(_to_csv(texts.to_arrow(), numbers.to_arrow(), temporary()), name)
        if not text.head.strip('", \n'):
            continue
        reader = Delimited(text, replace(options, separator=",", decimal=decimal))
        if asked is None and len(sheets) > 1:
            chosen = f"{name}: read the sheet {quoted(sheet)}. Choose another with --sheet."
            reader.notices.insert(0, chosen)
        if options.decimal == ",":
            reader.notices.append(
                f"{name}: a spreadsheet takes no --decimal ','. Turn such text into numbers."
            )
        yield reader


def _to_csv(texts: Any, numbers: Any, path: Path) -> Path:
    """Write a sheet, given both as text and as floats, to `path` as CSV, and return that path."""
    columns = list(map(_cells, texts.columns, numbers.columns))
    table = pa.Table.from_arrays(columns, names=list(map(str, range(len(columns)))))
    with path.open("wb") as file:
        csv.write_csv(table, file, csv.WriteOptions(include_header=False))
    return path


def _cells(texts: Any, numbers: Any) -> Any:
    """Return cells as text, from the floats where fastexcel's text has only nine decimals.

    The floats cannot serve for every fraction: fastexcel parses text for them, so 1.10 is 1.1.
    """
    # Beyond 1e16 floats are whole, and rounding them could overflow.
    values = arrow.to_numpy(numbers, missing=0).clip(-1e16, 1e16)
    rounded = (values != values.round(9)) & (values % 1 > 0)
    return pc.if_else(arrow.from_numpy(rounded), numbers.cast(texts.type), texts)
