"""Where the table is in a delimited file, judged from its first lines."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np

from posteriori.files.formats.dialect import Dialect, is_closed
from posteriori.files.formats.notation import ONE_MARK
from posteriori.files.formats.text import count_lines
from posteriori.files.reader import Options
from posteriori.tables.columns.lookalikes import fold
from posteriori.tables.columns.spelling import MISSING_NUMBER, PLAIN, Notation
from posteriori.tables.kinds.identifiers import MIN_EVIDENCE
from posteriori.tables.limits import MAX_FILE_COLUMNS, check_columns

Rows = list[list[str]]

_OTHER_DELIMITERS = "\t;|"
_FRACTION = re.compile(r"0?\.\d+")
# These bound the time that judging takes, and are plenty to show a table's shape.
_MAX_SNIFFED_CHARACTERS = 2**14
_MAX_SNIFFED_LINES = 50
_MAX_RECORDS = 200
_MAX_COMPARED_COLUMNS = 100
_MAX_TITLES = 50  # Rows that are searched for the header. A later one needs --header-row.
_MAX_FURTHER_HEADERS = 4  # Survey tools write up to two more, and loggers three.
# A label that occurs once stands out among at least this many, if at most this share occur once.
_MIN_LABELS = 5
_MAX_SINGLE_SHARE = 0.02
_MIN_REGULAR_SHARE = 0.8  # Of rows that spaces cut to one width. It leaves room for a few faults.
_MAX_SIZE_RATIO = 3  # A number in a header that is further above those below it is a name, as 2024.


@dataclass(frozen=True)
class Layout:
    """The header of a table and its first rows, with how many lines come before each."""

    dialect: Dialect
    header: list[str]
    body: Rows
    n_titles: int
    n_before_data: int
    has_row_names: bool = False


def sniff(head: str, options: Options) -> Layout | None:
    """Return the layout of a file that starts with these lines, or None if they are blank.

    With `options.header_row`, the lines start at that one.
    """
    first_line = head.partition("\n")[0].partition("\r")[0]
    n_delimiters = max(first_line.count(mark) for mark in "," + _OTHER_DELIMITERS)
    check_columns(n_delimiters + 1, MAX_FILE_COLUMNS)  # Before any parsing.
    dialect = Dialect(options.delimiter or _find_delimiter(head))
    data = dialect.unpad(head.encode())
    if dialect.delimiter == "\t":
        quote = dialect.find_faulty_quote(data, len(data))
        if is_closed(data, quote, len(data)):  # Many programs write tabs and never quote.
            dialect = Dialect("\t", quoting=False)
    records = first_records(dialect, data)
    if not records:
        return None
    n_lines_before = [before for before, _ in records]
    rows = [cells for _, cells in records]
    width = _usual_width(rows)
    check_columns(width, MAX_FILE_COLUMNS)

    if options.header is False:
        at = next(at for at, row in enumerate(rows) if not _is_remark(row, width))
        names = [str(j + 1) for j in range(width)]
        return Layout(dialect, names, rows[at:], n_lines_before[at], n_lines_before[at])
    at = 0 if options.header_row else _find_header(rows, width, options.needs)
    header = rows[at]
    check_columns(len(header), MAX_FILE_COLUMNS)
    n_header_lines = 1 + count_lines(",".join(header).encode())
    n_titles = n_lines_before[at]
    layout = Layout(dialect, header, rows[at + 1 :], n_titles, n_titles + n_header_lines)
    return _with_full_header(layout, starts_with_quote=first_line.startswith('"'))


def _with_full_header(layout: Layout, starts_with_quote: bool) -> Layout:
    """Return the layout with an empty name added, if that explains a header one cell short."""
    if set(map(len, layout.body)) != {len(layout.header) + 1}:
        return layout
    if not any(row[-1].strip() for row in layout.body):  # Each data row ends in a delimiter.
        return replace(layout, header=[*layout.header, ""])
    # Among commas, a cell too many is more often an unquoted comma, and R would have quoted.
    may_be_from_r = layout.dialect.delimiter != "," or starts_with_quote
    if may_be_from_r and _names_rows(layout.body):
        return replace(layout, header=["", *layout.header], has_row_names=True)
    return layout


def looks_like_data(header: list[str], body: Rows, notation: Notation) -> bool:
    """Return whether most cells of a supposed header resemble those below them."""
    values = [notation.read(cell) for cell in header]
    numbers = [value for value in values if value is not None and np.isfinite(value)]
    if _count_up(numbers):
        return False
    rows = [row for row in body if len(row) == len(header)]
    if not _recurs_as_data(header, body):
        rows = [row for row in rows if row != header]
    if not rows:
        return 2 * len(numbers) >= len(header)
    votes = 0  # For data, less those for a header.
    for j, value in enumerate(values[:_MAX_COMPARED_COLUMNS]):
        name = header[j].strip()
        cells = [row[j].strip() for row in rows]
        cells = [cell for cell in cells if cell.lower() not in MISSING_NUMBER]
        below = [number for number in map(notation.read, cells) if number is not None]
        is_numeric = 2 * len(below) > len(cells)
        is_saved_index = j == 0 and not name
        if is_numeric and (value is None or is_saved_index):
            return False
        if name in cells:
            votes += 1
        elif is_numeric and value is not None:
            is_far_above = abs(value) > _MAX_SIZE_RATIO * max(map(abs, below))
            votes += -1 if is_far_above else 1
        elif 2 * len(set(cells)) < len(cells):  # The cells repeat, but the name is none of them.
            votes -= 1
    return votes > 0


def _count_up(numbers: list[float]) -> bool:
    """Return whether numbers rise in even steps, as positions, years or wavelengths do."""
    if numbers == [0, 1]:
        return True
    steps = {after - before for before, after in pairwise(numbers)}
    return len(numbers) > 2 and len(steps) == 1 and min(steps) > 0


def _recurs_as_data(header: list[str], body: Rows) -> bool:
    """Return whether a supposed header recurs at once, or in over a tenth of many rows.

    Joined files also repeat their header, but only now and then.
    """
    if body and body[0] == header:
        return True
    return len(body) >= MIN_EVIDENCE and 10 * body.count(header) > len(body)


def first_records(dialect: Dialect, data: bytes) -> list[tuple[int, list[str]]]:
    """Return the first records that are not blank, with the number of lines before each."""
    records = dialect.records(data.decode())
    filled = ((before, cells) for before, cells in records if _filled(cells))
    return list(islice(filled, _MAX_RECORDS))


def _filled(cells: list[str]) -> set[int]:
    """Return the positions of the cells that are not blank."""
    return {j for j, cell in enumerate(cells) if cell.strip()}


def _usual_width(rows: Rows) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width))


def _find_delimiter(head: str) -> str:
    """Return the delimiter. CleverCSV is slow to import, so it is asked only in doubt."""
    lines = head[:_MAX_SNIFFED_CHARACTERS].splitlines()[:_MAX_SNIFFED_LINES]
    sample = "\n".join(lines)
    delimiter = ","
    if any(mark in sample for mark in _OTHER_DELIMITERS):
        from clevercsv import Detector

        found = Detector().detect(sample, [",", *_OTHER_DELIMITERS])
        if found and found.delimiter:
            delimiter = found.delimiter
    first = next((line for line in lines if line.strip() and not line.startswith("#")), "")
    return " " if delimiter not in first and _is_spaced(head, delimiter) else delimiter


def _is_spaced(head: str, other_delimiter: str) -> bool:
    """Return whether spaces make a table of nearly all rows, as they do not of prose."""
    spaces = Dialect(" ")
    records = first_records(spaces, spaces.unpad(head.encode()))
    rows = [row for _, row in records if not row[0].startswith("#")]
    if not rows or any(cell.endswith(other_delimiter) for row in rows[:2] for cell in row):
        return False
    width = _usual_width(rows)
    has_header = len(rows[0]) == width or (len(rows[0]) == width - 1 and _names_rows(rows[1:]))
    n_regular = sum(len(row) == width for row in rows[1:])
    is_regular = n_regular >= _MIN_REGULAR_SHARE * (len(rows) - 1)
    return len(rows[0]) > 1 and has_header and is_regular


def _names_rows(body: Rows) -> bool:
    """Return whether the first cells could be the row names that R writes."""
    names = [row[0] for row in body]
    return len(set(names)) == len(names) and not any(map(_FRACTION.fullmatch, names))


def _is_remark(row: list[str], width: int) -> bool:
    """Return whether a row is a title or a comment, and no row of a table of this width."""
    return len(row) != width and (len(row) == 1 or row[0].startswith("#"))


def _find_header(rows: Rows, width: int, needs: Sequence[str]) -> int:
    """Return the row that holds most of the needed names, or else the first below any titles."""
    below_titles = _first_below_titles(rows, width)
    wanted = set(map(fold, needs))
    if wanted <= set(map(fold, rows[below_titles])):
        return below_titles
    n_names = [len(wanted.intersection(map(fold, row))) for row in rows[:_MAX_TITLES]]
    # A title may be one of the names, so the rows below the titles come first.
    best = max(range(len(n_names)), key=lambda at: (n_names[at], at >= below_titles))
    if not n_names[best] or looks_like_data(rows[best], rows[best + 1 :], PLAIN):
        return below_titles
    return best


def count_further_headers(body: Rows, target: int, notation: Notation) -> int:
    """Return how many of the first rows seem to continue the header, as units or questions do.

    Such a row holds no number, and its label is in no other row, although labels otherwise repeat.
    """
    labels = [row[target].strip() if target < len(row) else "" for row in body]
    counts = Counter(filter(None, labels))
    later = list(filter(None, labels[_MAX_FURTHER_HEADERS:]))
    n_single = sum(counts[label] == 1 for label in later)
    if len(later) < _MIN_LABELS or n_single > _MAX_SINGLE_SHARE * len(later):
        return 0
    count = 0
    for at, row in enumerate(body[:_MAX_FURTHER_HEADERS]):
        numbers = [number for number in map(notation.read, row) if number is not None]
        if counts[labels[at]] > 1 or np.isfinite(numbers).any():
            break
        if labels[at]:
            count = at + 1
    return count


def _first_below_titles(rows: Rows, width: int) -> int:
    """Return the first row that is no comment and no title, which fills few of the columns."""
    table = [_filled(row) for row in rows if len(row) == width]
    fullest = max(map(len, table))
    # A row that spills into unnamed columns does not make them part of the table.
    uses = Counter(j for filled in table for j in filled)
    usual = {j for j, count in uses.items() if 2 * count > len(table)}
    for at, row in enumerate(rows):
        filled = _filled(row)
        is_comment = row[0].startswith("#") and len(row) != width
        has_index = len(row) == width and 0 not in filled and len(filled) == fullest - 1
        names_all = len(row) == width and len(usual) > 1 and usual <= filled
        if not is_comment and (2 * len(filled) > fullest or has_index or names_all):
            # A number below the supposed titles is data: the header was there, and too short.
            is_data = any(ONE_MARK.fullmatch(cell.strip()) for cell in row)
            return max(at - 1, 0) if is_data else at
    return 0
