"""Results as CSV, JSON Lines or Parquet, written a batch at a time."""

import gzip
import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from posteriori.files.atomic import replacing
from posteriori.files.cells import FORMULA, HARMLESS, as_text
from posteriori.files.threads import map_ahead
from posteriori.tables.batch import Labels
from posteriori.tables.columns import arrow

Results = Mapping[str, Any]

_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
_COMMA, _NEWLINE, _NOTHING, _NULL = arrow.from_strings([",", "\n", "", "null"])
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")


def write_table(
    batches: Iterable[Results], path: str | os.PathLike[str] | None = None, as_json: bool = False
) -> int:
    """Write batches of named columns.

    A file is replaced only once every batch is written, so pass a generator and let its errors
    through. Batches are formatted on other threads: do not reuse their arrays. Floats read back
    exactly. In CSV, text that a spreadsheet would run as a formula gets a leading apostrophe.

    Parameters
    ----------
    batches : iterable of mappings
        A column is a 1-D NumPy array, an Arrow array, or `Labels`. NaN, None and the code -1 give
        an empty cell.
    path : path, optional
        Standard output if None or "-". The ending .parquet or .jsonl chooses that format in place
        of CSV, and .gz compresses text.
    as_json : bool
        Write JSON Lines whatever the name.

    Returns
    -------
    int
        The number of rows.

    Examples
    --------
    >>> write_table([{"label": Labels(np.array([0, -1]), np.array(["=1+1"])), "p": np.ones(2)}])
    ... # doctest: +SKIP
    label,p
    '=1+1,1
    ,1
    2
    """
    remaining = iter(batches)
    first = next(remaining, None)
    if first is None:
        raise ValueError("There are no rows to write.")
    names = list(first)
    batches = chain([first], remaining)
    name = os.fspath(path or "-").lower()
    if name.removesuffix(".gz").endswith(_JSON_SUFFIXES):
        as_json = True
    write = _write_json if as_json else _write_csv
    if path is None or path == "-":
        sys.stdout.flush()
        return write(names, batches, sys.stdout.buffer)
    if name.endswith((".xlsx", ".sav", ".dta")):
        suffix = os.path.splitext(name)[1]
        raise ValueError(f"Results cannot be written as {suffix}. Use .csv, .jsonl or .parquet.")
    with replacing(path) as temporary, ExitStack() as stack:
        # Appending, because /dev/stdout may stand for a file that the shell appends to.
        file: Any = stack.enter_context(temporary.open("ab"))
        if name.endswith(".parquet") and not as_json:
            return _write_parquet(names, batches, file)
        if name.endswith(".gz"):
            file = stack.enter_context(
                gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0)
            )
        return write(names, batches, file)


def _write_csv(names: list[str], batches: Iterable[Results], file: IO[bytes]) -> int:
    is_terminal = file.isatty()
    header = _escape(arrow.from_strings(names), is_terminal).to_pylist()
    file.write(",".join(header).encode() + b"\n")
    return _write_lines(partial(_csv_lines, names, is_terminal), batches, file)


def _write_json(names: list[str], batches: Iterable[Results], file: IO[bytes]) -> int:
    return _write_lines(partial(_json_lines, names), batches, file)


def _write_lines(
    to_lines: Callable[[Results], Any], batches: Iterable[Results], file: IO[bytes]
) -> int:
    """Write the lines that `to_lines` makes of each batch, and return their number."""
    n_rows = 0
    for lines in map_ahead(to_lines, batches):
        n_rows += len(lines)
        # The lines lie end to end in Arrow's buffer of characters, so they are written from it.
        size = pc.sum(pc.binary_length(lines), min_count=0).as_py()
        data = memoryview(lines.buffers()[2] or b"")[:size]
        while data:  # An unbuffered standard output may take only a part.
            data = data[file.write(data) :]
    file.flush()
    return n_rows


def _write_parquet(names: list[str], batches: Iterable[Results], file: IO[bytes]) -> int:
    import pyarrow.parquet as pq

    n_rows = 0
    writer = None
    with ExitStack() as stack:
        for batch in batches:
            table = pa.Table.from_arrays([_to_arrow(batch[name]) for name in names], names=names)
            if writer is None:
                texts = [name for name in names if arrow.is_string(table[name])]
                writer = pq.ParquetWriter(file, table.schema, use_dictionary=texts)
                stack.enter_context(writer)
            writer.write_table(table)
            n_rows += len(table)
    return n_rows


def _to_arrow(column: Any) -> Any:
    if isinstance(column, Labels):
        return arrow.take_or_null(_to_arrow(column.classes), column.codes)
    if not isinstance(column, np.ndarray):
        return arrow.whole(column)
    if column.dtype.kind == "f":
        return arrow.from_numpy(column, valid=~np.isnan(column))
    return arrow.from_numpy(column)


def _json_lines(names: list[str], batch: Results) -> Any:
    """Return a line of JSON for each row, as an Arrow array."""
    keys = [f"{json.dumps(name)}:" for name in names]
    punctuated = ["{" + keys[0], *("," + key for key in keys[1:]), "}\n"]
    *before_values, end = arrow.from_strings(punctuated)
    parts = []
    for before, name in zip(before_values, names, strict=True):
        parts += [before, pc.coalesce(_json_values(batch[name]), _NULL)]
    return pc.binary_join_element_wise(*parts, end, _NOTHING)  # The last argument separates.


def _json_values(column: Any) -> Any:
    if isinstance(column, Labels):
        return arrow.take_or_null(_json_values(column.classes), column.codes)
    values = _to_arrow(column)
    if arrow.is_number(values):
        return as_text(values)
    return arrow.from_strings(map(json.dumps, values.to_pylist()))


def _csv_lines(names: list[str], is_terminal: bool, batch: Results) -> Any:
    """Return a line of CSV for each row, as an Arrow array."""
    cells = [_csv_cells(batch[name], is_terminal) for name in names]
    if len(cells) == 1:  # An empty line would not be read as a row.
        cells = [pc.replace_substring_regex(pc.coalesce(cells[0], _NOTHING), "^$", '""')]
    join = partial(pc.binary_join_element_wise, null_handling="replace")
    last_with_newline = join(cells[-1], _NOTHING, _NEWLINE)  # The last argument separates.
    return join(*cells[:-1], last_with_newline, _COMMA)


def _csv_cells(column: Any, is_terminal: bool) -> Any:
    if isinstance(column, Labels):
        return arrow.take_or_null(_csv_cells(column.classes, is_terminal), column.codes)
    values = _to_arrow(column)
    return as_text(values) if arrow.is_number(values) else _escape(as_text(values), is_terminal)


def _escape(texts: Any, is_terminal: bool) -> Any:
    """Return texts as CSV cells that neither a spreadsheet nor a terminal would act on."""
    if is_terminal:
        texts = pc.replace_substring_regex(texts, _CONTROL, "\ufffd")
    is_formula = pc.match_substring_regex(texts, FORMULA)
    if pc.any(is_formula).as_py():
        is_formula = pc.and_not(is_formula, pc.match_substring_regex(texts, HARMLESS))
        texts = pc.if_else(is_formula, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)
    # Semicolons and tabs too, since a spreadsheet may split at them and so start a new cell.
    needs_quotes = pc.match_substring_regex(texts, r'[",;\t\r\n]')
    if pc.any(needs_quotes).as_py():
        doubled = pc.replace_substring(texts, '"', '""')
        texts = pc.if_else(
            needs_quotes, pc.replace_substring_regex(doubled, r"(?s)^.+$", r'"\0"'), texts
        )
    return texts
