"""A file's columns of text as numbers, categories and labels."""

import re
from contextlib import suppress
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from posteriori.tables.batch import Array
from posteriori.tables.columns import arrow
from posteriori.tables.columns.factors import factorise, relevel
from posteriori.tables.columns.spelling import MISSING_NUMBER, Notation

# Text that a spreadsheet would run, unless it is a number or a lone sign. CSV output escapes it.
FORMULA = r"^\s*[-+=@]"
HARMLESS = r"^\s*([-+=@]+|[-+]([0-9][0-9.,]*|[.,][0-9]+)([eE][-+]?[0-9]+)?%?)\s*$"
_MISSING_NUMBER = arrow.from_strings(MISSING_NUMBER).cast(pa.string())
# Arrow is slow to fail on a long column of words, so it tries the first few cells first.
_LONG_COLUMN = 1000
_TRIED_CELLS = 8


def cast_numbers(column: Any, notation: Notation) -> Any:
    """Return a column of text as floats if Arrow can read every cell, or else as it was."""
    if column.type not in (pa.string(), pa.large_string()):
        return column
    if notation.decimal == ".":
        with suppress(pa.ArrowInvalid):
            return _floats(column)
    texts = pc.utf8_trim_whitespace(column)
    present = pc.invert(pc.is_in(pc.ascii_lower(texts), _MISSING_NUMBER))
    texts = texts.filter(present)
    if notation.decimal == ",":
        if pc.any(pc.match_substring(texts, ".")).as_py():
            return column
        texts = pc.replace_substring(texts, ",", ".")
    try:
        found = _floats(texts)
    except pa.ArrowInvalid:
        return column
    values = np.full(len(column), np.nan)
    values[arrow.to_numpy(present)] = found
    return values


def _floats(texts: Any) -> Array:
    if len(texts) > _LONG_COLUMN:
        texts[:_TRIED_CELLS].cast(pa.float64())
    return arrow.to_numpy(texts.cast(pa.float64()))


def trimmed(column: Any, missing: frozenset[str] = frozenset()) -> tuple[Array, Array]:
    """Return the codes and levels of cells as typed, but for outer spaces and Unicode's forms."""
    codes, levels = factorise(column)
    if levels.dtype.kind != "O":
        return codes, levels
    texts = [normalize("NFC", unescaped(level.strip())) for level in levels]
    return relevel(codes, [None if text.lower() in missing else text for text in texts])


def unescaped(text: str) -> str:
    """Return a cell without the apostrophe that keeps a spreadsheet from running one like +ve."""
    if not text.startswith("'"):
        return text
    rest = text[1:]
    needed_escaping = re.match(FORMULA, rest) and not re.match(HARMLESS, rest)
    return rest if needed_escaping else text


def as_text(column: Any) -> Any:
    """Return any column as one Arrow array of strings."""
    try:
        return arrow.whole(column.cast(pa.large_string()))
    except pa.ArrowException:
        cells = ("" if cell is None else str(cell) for cell in column.to_pylist())
        return arrow.from_strings(cells)
