"""Weka's ARFF files, read as Weka reads them.

Commas and spaces both separate values, either quote encloses one, % starts a comment, and a bare ?
is a gap. A row is dense, or sparse as in {0 1.5, 3 red}, and may end in a weight such as {100}.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from posteriori.files.formats.text import Text
from posteriori.files.formats.typed import InMemory
from posteriori.files.reader import Piece
from posteriori.tables.columns import arrow
from posteriori.tables.columns.spelling import quoted
from posteriori.tables.limits import MAX_FILE_COLUMNS, check_columns

# A text in either quotes, a comment, a bare value, or a single mark such as a brace.
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|%.*|[^\s,{}%'"]+|[^\s,]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_TYPES = {"numeric": "numeric", "real": "numeric", "integer": "numeric"}
_TYPES |= {"string": "string", "date": "date", "{": "nominal"}
_ISO_DATE = "yyyy-MM-dd'T'HH:mm:ss"
_JAVA_FIELDS = {"yyyy": "%Y", "yy": "%y", "MMM": "%b", "MM": "%m", "dd": "%d"}
_JAVA_FIELDS |= {"HH": "%H", "mm": "%M", "ss": "%S", "'": ""}
_BLOCK_BYTES = 2**22
_MAX_EXPANDED_CELLS = 2**27  # A gigabyte, which a small sparse file could otherwise exceed.


class _Attribute(NamedTuple):
    """`details` are the levels of a nominal attribute, or the format of a date."""

    name: str
    type: str
    details: list[str]


class Arff(InMemory):
    """A `Reader` whose pieces carry the rows' weights, if the file has any."""

    def __init__(self, text: Text) -> None:
        self.name = text.name
        lines = self._tokenised(text)
        attributes = self._read_header(lines)
        self._line_numbers: list[int] = []
        rows = []
        weights = []
        for number, tokens in lines:
            self._line_numbers.append(number)
            try:
                cells, weight = _read_row(tokens, attributes)
            except ValueError as error:
                raise self._fault(number, str(error)) from None
            rows.append(cells)
            weights.append(weight)
            if len(rows) * len(attributes) > _MAX_EXPANDED_CELLS:
                raise self._fault(
                    number, f"the table passes the limit of {_MAX_EXPANDED_CELLS:,} cells."
                )
        columns = [
            self._column(each, [row[j] for row in rows]) for j, each in enumerate(attributes)
        ]
        table = pa.Table.from_arrays(columns, [each.name for each in attributes])
        super().__init__(text.name, text.size, table)
        self._weights = np.array(weights) if set(weights) - {1.0} else None
        if self._weights is not None:
            self.notices.append(f"{self.name}: each row counts as the weight that it ends in.")

    def pieces(self, wanted: Sequence[int]) -> Iterator[Piece]:
        for piece in super().pieces(wanted):
            if self._weights is not None:
                piece = piece._replace(weights=self._weights[piece.data.start :])
            yield piece

    def where(self, piece: Piece, row: int) -> str:
        return f"{self.name}, line {self._line_numbers[piece.data.start + row]}"

    def _tokenised(self, text: Text) -> Iterator[tuple[int, list[str]]]:
        """Yield the number and the tokens of each line that has any. Quotes are still on."""
        lines = (line for block, _ in text.blocks(_BLOCK_BYTES) for line in block.splitlines())
        for number, line in enumerate(lines, 1):
            tokens = _TOKEN.findall(line.decode())
            if tokens and tokens[-1].startswith("%"):
                tokens.pop()
            if "'" in tokens or '"' in tokens:
                raise self._fault(number, "a quote is not closed.")
            if tokens:
                yield number, tokens

    def _read_header(self, lines: Iterator[tuple[int, list[str]]]) -> list[_Attribute]:
        """Return the attributes, taking lines up to and including @data."""
        attributes: list[_Attribute] = []
        for number, (keyword, *rest) in lines:
            if keyword.lower() == "@data" and attributes:
                return attributes
            if keyword.lower() == "@relation":
                continue
            if keyword.lower() != "@attribute" or len(rest) < 2:
                raise self._fault(number, "expected @attribute with a name and a type.")
            name, given_type, *details = rest
            if given_type.lower() not in _TYPES:
                raise self._fault(number, f"attributes of type {quoted(given_type)} are not read.")
            if "}" in details:
                details = details[: details.index("}")]
            details = list(dict.fromkeys(map(_unquoted, details)))
            attributes.append(_Attribute(_unquoted(name), _TYPES[given_type.lower()], details))
            check_columns(len(attributes), MAX_FILE_COLUMNS)
        raise ValueError(f"{self.name} is an ARFF file with no @data line.")

    def _column(self, attribute: _Attribute, tokens: list[str | None]) -> Any:
        """Return an attribute's cells in its type. None is a cell that a sparse row omits."""
        omitted = "0"  # Which in a nominal attribute is the position of its first level.
        if attribute.type == "nominal":
            omitted = attribute.details[0] if attribute.details else ""
        texts = {
            token: omitted if token is None else _unquoted(token)
            for token in dict.fromkeys(tokens)
            if token != "?"
        }
        if attribute.type == "date":
            layout = attribute.details[0] if attribute.details else _ISO_DATE
            texts = {token: _as_iso(text, layout) for token, text in texts.items()}
        if attribute.type in ("date", "string"):
            return arrow.from_numpy(np.array(list(map(texts.get, tokens)), object))

        codes = {level: code for code, level in enumerate(attribute.details)}
        values = {}
        for token, text in texts.items():
            try:
                values[token] = float(text) if attribute.type == "numeric" else codes[text]
            except (ValueError, KeyError):
                expected = "a number" if attribute.type == "numeric" else "a declared value"
                problem = f"{quoted(text)} in column {quoted(attribute.name)} is not {expected}."
                raise self._fault(self._line_numbers[tokens.index(token)], problem) from None
        cells = np.array([values.get(token, np.nan) for token in tokens], np.float64)
        if attribute.type == "numeric":
            return arrow.from_numpy(cells)
        return arrow.from_codes(np.nan_to_num(cells, nan=-1), attribute.details)

    def _fault(self, line: int, problem: str) -> ValueError:
        return ValueError(f"{self.name}, line {line} of this ARFF file: {problem}")


def _read_row(tokens: list[str], attributes: list[_Attribute]) -> tuple[list[Any], float]:
    """Return a token for each attribute, or None where a sparse row has none, and the weight."""
    weight = 1.0
    if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
        weight = _read_weight(tokens[-2])
        tokens = tokens[:-3]
    if tokens[0] != "{":
        if len(tokens) != len(attributes):
            raise ValueError(
                f"there are {len(attributes)} attributes and this row has {len(tokens)} values. "
                "Write ? for a gap, and put quotes around a value that holds a space."
            )
        return tokens, weight
    if tokens[-1] != "}" or len(tokens) % 2:
        raise ValueError("a sparse row is pairs of a position and a value, in braces.")
    cells: list[Any] = [None] * len(attributes)
    for position, token in zip(tokens[1:-1:2], tokens[2:-1:2], strict=True):
        if not position.isdecimal() or int(position) >= len(attributes):
            raise ValueError(f"{quoted(position)} is not the position of an attribute.")
        cells[int(position)] = token
    return cells, weight


def _read_weight(token: str) -> float:
    with suppress(ValueError):
        if 0 <= float(token) < np.inf:
            return float(token)
    raise ValueError(f"the weight {quoted(token)} is not a number, 0 or more.")


def _unquoted(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), token[1:-1])


def _as_iso(text: str, java_layout: str) -> str:
    """Return a date in ISO 8601, or as it is if its layout has fields other than the usual ones."""
    layout = re.sub("|".join(_JAVA_FIELDS), lambda found: _JAVA_FIELDS[found[0]], java_layout)
    try:
        return datetime.strptime(text, layout).isoformat()
    except (ValueError, re.error):
        return text
