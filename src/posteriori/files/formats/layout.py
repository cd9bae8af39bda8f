"""Where the table is in a delimited file, judged from its first lines."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from posteriori.files.formats.dialect import Dialect, is_closed
from posteriori.files.formats.notation import ONE_MARK
from posteriori.files.formats.text import count_lines
from posteriori.files.reader import Options
from posteriori.tables.columns.lookalikes import fold
from posteriori.tables.columns.spelling import MISSING_NUMBER, PLAIN, Notation
from posteriori.tables.limits import MAX_FILE_COLUMNS, check_columns

Rows = list[list[str]]

_RIVALS = "\t;|"
_SNIFFED_CHARACTERS, _SNIFFED_LINES = 2**14, 50
_RECORDS = 200
_COMPARED_COLUMNS = 100
_MOST_TITLES = 50  # Rows that are searched for the header. A later one needs --header-row.
_MOST_HEADERS = 4  # Survey tools write up to two more, and loggers three.
# Among this many labels, of which under this share occur once, one that occurs once stands out.
_FEWEST_LABELS = 5
_FEW_SINGLE = 0.02


@dataclass(frozen=True)
class Layout:
    """`titles` lines come before the table and `skip` before its data, which start with `body`."""

    dialect: Dialect
    header: list[str]
    body: Rows
    titles: int
    skip: int
    has_row_names: bool = False


def sniff(head: str, options: Options) -> Layout | None:
    """The layout of a file that starts with these lines, or None if they are blank.

    With `options.header_row`, the lines start at that one.
    """
    first = head.partition("\n")[0].partition("\r")[0]
    check_columns(max(map(first.count, "," + _RIVALS)) + 1, MAX_FILE_COLUMNS)  # Before any parsing.
    dialect = Dialect(options.delimiter or _delimiter(head))
    data = dialect.unpad(head.encode())
    if dialect.delimiter == "\t" and is_closed(data, dialect.scan(data, len(data)), len(data)):
        dialect = Dialect("\t", quoting=False)  # Many programs write tabs and never quote.
    records = first_records(dialect, data)
    if not records:
        return None
    rows = [cells for _, cells in records]
    width = _usual_width(rows)
    check_columns(width, MAX_FILE_COLUMNS)
    if options.header is False:
        at = next(j for j, row in enumerate(rows) if not _is_remark(row, width))
        names = [str(j + 1) for j in range(width)]
        return Layout(dialect, names, rows[at:], records[at][0], records[at][0])
    at = 0 if options.header_row else _find_header(rows, width, options.needs)
    header, body, titles = rows[at], rows[at + 1 :], records[at][0]
    check_columns(len(header), MAX_FILE_COLUMNS)
    skip = titles + 1 + count_lines(",".join(header).encode())
    layout = Layout(dialect, header, body, titles, skip)
    if set(map(len, body)) == {len(header) + 1}:
        if not any(row[-1].strip() for row in body):  # Each data row ends in a delimiter.
            return replace(layout, header=[*header, ""])
        # Among commas, a cell too many is more often an unquoted comma, and R would have quoted.
        if _names_rows(body) and (dialect.delimiter != "," or first.startswith('"')):
            return replace(layout, header=["", *header], has_row_names=True)
    return layout


def looks_like_data(header: list[str], body: Rows, notation: Notation) -> bool:
    """Whether most cells of a supposed header resemble those below them."""
    # Joined files repeat their header now and then, but never at once.
    is_common = header in body[:1] or 10 * body.count(header) > len(body) >= 20
    rows = [row for row in body if len(row) == len(header) and (is_common or row != header)]
    values = [notation.read(cell) for cell in header]
    numbers = [value for value in values if value is not None and np.isfinite(value)]
    steps = set(np.diff(numbers))
    if numbers == [0, 1] or (len(numbers) > 2 and len(steps) == 1 and min(steps) > 0):
        return False  # Positions, years or wavelengths.
    if not rows:
        return 2 * len(numbers) >= len(header)
    votes = 0
    for j, (name, value) in islice(enumerate(zip(header, values, strict=True)), _COMPARED_COLUMNS):
        cells = [cell for row in rows if (cell := row[j].strip()).lower() not in MISSING_NUMBER]
        below = [number for number in map(notation.read, cells) if number is not None]
        is_numeric = 2 * len(below) > len(cells)
        if is_numeric and (value is None or (j == 0 and not name.strip())):
            return False
        if name.strip() in cells:
            votes += 1
        elif is_numeric and value is not None:
            margin = max(map(abs, below))
            votes += 1 if not abs(value) > 3 * margin else -1
        elif 2 * len(set(cells)) < len(cells):
            votes -= 1
    return votes > 0


def first_records(dialect: Dialect, data: bytes) -> list[tuple[int, list[str]]]:
    records = dialect.records(data.decode())
    return list(islice((each for each in records if _filled(each[1])), _RECORDS))


def _filled(cells: list[str]) -> set[int]:
    return {j for j, cell in enumerate(cells) if cell.strip()}


def _usual_width(rows: Rows) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width))


def _delimiter(head: str) -> str:
    """CleverCSV's verdict. It is slow to import, so it is not asked where a comma has no rival."""
    lines = head[:_SNIFFED_CHARACTERS].splitlines()[:_SNIFFED_LINES]
    sample, delimiter = "\n".join(lines), ","
    if any(rival in sample for rival in _RIVALS):
        from clevercsv import Detector

        found = Detector().detect(sample, [",", *_RIVALS])
        delimiter = (found and found.delimiter) or ","
    first = next((line for line in lines if line.strip() and not line.startswith("#")), "")
    return " " if delimiter not in first and _is_spaced(head, delimiter) else delimiter


def _is_spaced(head: str, rival: str) -> bool:
    """Whether spaces make a table of nearly all rows, as they do not of one column of prose."""
    spaces = Dialect(" ")
    records = first_records(spaces, spaces.unpad(head.encode()))
    rows = [row for _, row in records if not row[0].startswith("#")]
    if not rows or any(cell.endswith(rival) for row in rows[:2] for cell in row):
        return False
    width = _usual_width(rows)
    has_header = len(rows[0]) == width or (len(rows[0]) == width - 1 and _names_rows(rows[1:]))
    regular = sum(len(row) == width for row in rows[1:]) >= 0.8 * (len(rows) - 1)
    return len(rows[0]) > 1 and has_header and regular


def _names_rows(body: Rows) -> bool:
    """Whether the first cells could be the row names that R writes."""
    names = [row[0] for row in body]
    return len(set(names)) == len(names) and not any(map(re.compile(r"0?\.\d+").fullmatch, names))


def _is_remark(row: list[str], width: int) -> bool:
    return len(row) != width and (len(row) == 1 or row[0].startswith("#"))


def _find_header(rows: Rows, width: int, needs: Sequence[str]) -> int:
    """Return the row that holds most of the needed names, or else the first below any titles."""
    below_titles = _first_below_titles(rows, width)
    wanted = set(map(fold, needs))
    if wanted <= set(map(fold, rows[below_titles])):
        return below_titles
    held = [len(wanted.intersection(map(fold, row))) for row in rows[:_MOST_TITLES]]
    # A title may be one of the names, so the rows below the titles come first.
    best = max(range(len(held)), key=lambda at: (held[at], at >= below_titles))
    if not held[best] or looks_like_data(rows[best], rows[best + 1 :], PLAIN):
        return below_titles
    return best


def count_further_headers(body: Rows, target: int, notation: Notation) -> int:
    """Return how many of the first rows seem to continue the header, as units or questions do.

    Such a row holds no number, and its label is in no other row, although labels otherwise repeat.
    """
    labels = [row[target].strip() if target < len(row) else "" for row in body]
    counts = Counter(filter(None, labels))
    later = list(filter(None, labels[_MOST_HEADERS:]))
    n_single = sum(counts[label] == 1 for label in later)
    if len(later) < _FEWEST_LABELS or n_single > _FEW_SINGLE * len(later):
        return 0
    count = 0
    for at, row in enumerate(body[:_MOST_HEADERS]):
        numbers = [number for number in map(notation.read, row) if number is not None]
        if counts[labels[at]] > 1 or np.isfinite(numbers).any():
            break
        if labels[at]:
            count = at + 1
    return count


def _first_below_titles(rows: Rows, width: int) -> int:
    """The first row that is not a title or a comment: those fill few of the table's columns."""
    table = [_filled(row) for row in rows if len(row) == width]
    most = max(map(len, table))
    # A row that spills into unnamed columns does not make them part of the table.
    uses = Counter(j for filled in table for j in filled)
    usual = {j for j, count in uses.items() if 2 * count > len(table)}
    for at, row in enumerate(rows):
        filled = _filled(row)
        is_comment = row[0].startswith("#") and len(row) != width
        has_index = len(row) == width and 0 not in filled and len(filled) == most - 1
        names_all = len(row) == width and len(usual) > 1 and usual <= filled
        if not is_comment and (2 * len(filled) > most or has_index or names_all):
            # A number below the supposed titles is data: the header was there, and too short.
            is_data = any(ONE_MARK.fullmatch(cell.strip()) for cell in row)
            return max(at - 1, 0) if is_data else at
    return 0
