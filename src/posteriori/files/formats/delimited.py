"""CSV and TSV files, plain or gzipped, cut into blocks of whole rows that Arrow parses.

Arrow's own streaming reader lets an unclosed quote swallow rows in silence, refuses a row longer
than its block, and holds 32 blocks at once.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, count, islice, pairwise
from typing import Any

import pyarrow as pa
from pyarrow import csv

from posteriori.files.cells import unescaped
from posteriori.files.formats.dialect import is_closed
from posteriori.files.formats.layout import (
    Layout,
    count_further_headers,
    first_records,
    looks_like_data,
    sniff,
)
from posteriori.files.formats.notation import find_doubt, shown_notation
from posteriori.files.formats.text import MAX_LINE_BYTES, Text, count_lines
from posteriori.files.reader import Options, Piece
from posteriori.tables.columns.spelling import MISSING_NUMBER, Notation, first_few, quoted

BLOCK_BYTES = 2**22
# Each column of a block has a fixed cost, so a wide file takes larger blocks: this many rows, up to
# this many cells of up to this many bytes.
_WIDE_BLOCK_ROWS = 200
_MAX_WIDE_BLOCK_CELLS = 1_500_000
_MAX_CELL_BYTES = 10
# Arrow indexes the spellings of a gap anew for each column, so a wider file gets just two.
_MAX_COLUMNS_WITH_ALL_NULLS = 1999
_MAX_HEADER_LINES = 1000  # Bounds the text that is looked for again further down.
_REST_OF_LINE = re.compile(rb"[^\r\n]*+(\r\n?|\n|\Z)")
_NULLS = sorted({case(each) for each in MISSING_NUMBER for case in (str, str.upper, str.title)})


class Delimited:
    """A `Reader` of text. Every cell is read as the schema says, never as a parser guesses."""

    def __init__(self, text: Text, options: Options) -> None:
        self._text = text
        self.name = text.name
        self.size = text.size
        self.notices: list[str] = []
        n_above = (options.header_row or 1) - 1
        layout = self._find_layout(options, n_above)
        self.dialect = layout.dialect
        self._skip = n_above + layout.n_before_data  # The lines before the first row of data.
        self._body = layout.body
        self._has_skip_rows = options.skip_rows is not None
        if options.skip_rows:
            self._skip += self._count_lines(options.skip_rows)
            rest = self.dialect.unpad(text.head_after(self._skip).encode())
            self._body = [cells for _, cells in first_records(self.dialect, rest)]

        known = shown_notation(self._body)
        if options.decimal:
            known = Notation(options.decimal, grouped=True)
        self.notation = known or Notation("," if self.dialect.delimiter == ";" else ".")
        # Where commas or spaces separate cells, the decimal mark is a point by custom.
        self._mark_in_doubt = known is None and self.dialect.delimiter not in ", "

        self.named = True if options.header_row else options.header
        if self.named is None and not looks_like_data(layout.header, self._body, self.notation):
            self.named = True
        n_before_header = n_above + layout.n_titles
        if layout.n_titles:
            first = "the first row" if self.named is False else "the header"
            self.notices.append(f"{self.name}: took line {n_before_header + 1} as {first}.")
        if layout.has_row_names:
            self.notices.append(
                f"{self.name}: the header is one cell short, so the first column is row names."
            )
        self.columns = self._name_columns(layout.header)
        self._header = self._header_text(n_before_header)
        self._block_bytes = self._choose_block_bytes()

    def pieces(self, wanted: Sequence[int] = ()) -> Iterator[Piece]:
        blocks = self._text.blocks(self._block_bytes, self._skip)
        end_of_file = (b"", 1.0)
        rest = b""  # What the last piece left over, such as the start of a cell of several lines.
        number = 0
        for (block, done), (next_block, _) in pairwise(chain(blocks, [end_of_file])):
            is_last = not next_block
            data = self.dialect.unpad(rest + block)
            end = self._end_of_rows(data, number, is_last)
            rest = data[end:]
            if end:
                yield Piece(self._without_headers(data[:end]), number, done, is_last)
                number += 1

    def check_first_rows(self, target: int) -> None:
        """Refuse rows below the header that seem to continue it, lest they become classes."""
        if self._has_skip_rows or not self.named:
            return
        n_headers = count_further_headers(self._body, target, self.notation)
        if not n_headers:
            return
        # Empty rows are not in the body, but --skip-rows counts them.
        records = list(self.dialect.records(self._text.head_after(self._skip)))
        filled = [at for at, (_, cells) in enumerate(records) if "".join(cells).strip()]
        n_lines_before, _ = records[filled[0]]
        line = self._skip + n_lines_before + 1
        label = self._body[n_headers - 1][target]
        raise ValueError(
            f"{self.name}, line {line}: this looks like more of the header, since the label "
            f"{quoted(label)} is in no other row. Give --skip-rows {filled[n_headers - 1] + 1} to "
            "skip the further header, or --skip-rows 0 if it is data."
        )

    def parse(
        self, piece: Piece, wanted: Sequence[int], numeric: Collection[int] | None = None
    ) -> Any:
        if numeric and self._mark_in_doubt and self.notation.decimal.encode() in piece.data:
            self._refuse_doubt(piece, list(numeric))
        if numeric:
            with suppress(pa.ArrowInvalid):  # Read as text, the faulty cell can be named.
                return self._parse(piece.data, wanted, set(numeric))
        try:
            return self._parse(piece.data, wanted, set())
        except pa.ArrowInvalid as error:
            self._check_widths(piece)
            raise ValueError(f"{self.name} cannot be read: {quoted(error)}") from None

    def where(self, piece: Piece, row: int) -> str:
        before, _ = next(islice(self._records(piece), row, None))
        return self._line(piece.number, before)

    def _find_layout(self, options: Options, n_above: int) -> Layout:
        """Return the layout of the text that follows `n_above` lines, unless it is empty."""
        head = self._text.head_after(n_above) if n_above else self._text.head
        layout = sniff(head, options)
        if layout is not None:
            return layout
        if n_above:
            raise ValueError(
                f"{self.name} has nothing from line {n_above + 1} on. Check --header-row."
            )
        raise ValueError(f"{self.name} is empty. It needs a header line and rows of data.")

    def _header_text(self, n_before: int) -> bytes:
        """Return the header and any rows skipped below it, by which copies of them are found."""
        if not self.named or len(self.columns) == 1:
            return b""
        n_lines = min(self._skip - n_before, _MAX_HEADER_LINES)
        with closing(self._text.lines(n_before)) as lines:
            header = "".join(islice(lines, n_lines))
        return self.dialect.unpad(header.encode()).rstrip(b"\r\n")

    def _choose_block_bytes(self) -> int:
        head = self._text.head
        n_head_cells = head.count(self.dialect.delimiter) + 1
        cell_bytes = min(len(head) / n_head_cells, _MAX_CELL_BYTES)
        n_cells = min(_WIDE_BLOCK_ROWS * len(self.columns), _MAX_WIDE_BLOCK_CELLS)
        return max(BLOCK_BYTES, int(n_cells * cell_bytes))

    def _check_widths(self, piece: Piece) -> None:
        """Refuse the first row that has too many or too few cells."""
        for before, cells in self._records(piece):
            if len(cells) != len(self.columns):
                raise ValueError(
                    f"{self._line(piece.number, before)}: the table has {len(self.columns)} "
                    f"columns and this row has {len(cells)}. Correct the row, put quotes "
                    f"around a cell that contains {self.dialect.delimiter!r}, or give "
                    "another --separator."
                ) from None

    def _count_lines(self, n_rows: int) -> int:
        """Return how many lines the first rows below the header take. A cell may hold several."""
        with closing(self._text.lines(self._skip)) as lines:
            for before, _ in islice(self.dialect.records(lines), n_rows, None):
                return before
        raise ValueError(f"{self.name} has no row left after --skip-rows {n_rows}.")

    def _name_columns(self, header: Sequence[str]) -> tuple[str, ...]:
        """Return distinct names, spelled for empty and repeated ones as pandas spells them."""
        names = [unescaped(cell.strip()) or f"Unnamed: {j}" for j, cell in enumerate(header)]
        taken = set(names)
        uses: Counter[str] = Counter()
        renamed = []
        for j, name in enumerate(names):
            if uses[name]:
                numbered = (f"{name}.{n}" for n in count(uses[name]))
                names[j] = next(each for each in numbered if each not in taken)
                taken.add(names[j])
                renamed.append(names[j])
            uses[name] += 1
        if renamed:
            listed = first_few(renamed)
            self.notices.append(f"{self.name}: repeated column names are numbered: {listed}.")
        return tuple(names)

    def _without_headers(self, data: bytes) -> bytes:
        """Return the rows with empty lines for any copies of the header, as joined files have."""
        if not self._header or self._header not in data:
            return data
        # The header as whole lines, perhaps after the byte order mark of its own file.
        copy = rb"(?<![^\r\n])(?:\xef\xbb\xbf)?%b(?![^\r\n])" % re.escape(self._header)
        # The space keeps the line endings on either side from reading as one CR LF.
        data, n_copies = re.subn(copy, b" \n" * count_lines(self._header) + b" ", data)
        notice = f"{self.name}: skipped the lines that repeat the header."
        if n_copies and notice not in self.notices:
            self.notices.append(notice)
        return data

    def _refuse_doubt(self, piece: Piece, numeric: list[int]) -> None:
        """Refuse a number whose mark may be a decimal one or may group thousands."""
        table = self.parse(piece, numeric)
        if doubt := find_doubt(table.columns):
            j, row = doubt
            raise ValueError(
                f"{self.where(piece, row)}, column {quoted(self.columns[numeric[j]])}: the mark in "
                f"{quoted(table[j][row])} may be a decimal one or group thousands. Give the "
                "decimal mark with --decimal."
            )

    def _parse(self, data: bytes, wanted: Sequence[int], numeric: set[int]) -> Any:
        """Return the wanted columns as Arrow parses them: as floats if `numeric`, else as text."""
        width = len(self.columns)
        number = pa.float64()
        text = pa.string()
        nulls = _NULLS if len(wanted) <= _MAX_COLUMNS_WITH_ALL_NULLS else ["", "NA"]
        reading = csv.ReadOptions(
            use_threads=False, block_size=len(data) + 2, column_names=list(map(str, range(width)))
        )
        parsing = csv.ParseOptions(
            delimiter=self.dialect.delimiter,
            quote_char='"' if self.dialect.quoting else False,
            newlines_in_values=True,
            ignore_empty_lines=width > 1,
            invalid_row_handler=lambda row: "error" if row.text.strip(self._blank) else "skip",
        )
        converting = csv.ConvertOptions(
            check_utf8=False,
            column_types={str(j): number if j in numeric else text for j in wanted},
            null_values=nulls if numeric else [],
            decimal_point=self.notation.decimal,
            include_columns=list(map(str, wanted)),
        )
        return csv.read_csv(pa.py_buffer(data), reading, parsing, converting)

    @property
    def _blank(self) -> str:
        """The characters of a row without content. Ctrl-Z once marked the end of a file."""
        return " \t\r\n\x1a" + self.dialect.delimiter

    def _records(self, piece: Piece) -> Iterator[tuple[int, list[str]]]:
        """Yield the records that Arrow counts as rows, with the number of lines before each."""
        width = len(self.columns)
        for before, cells in self.dialect.records(piece.data.decode()):
            if len(cells) == width or "".join(cells).strip(self._blank):
                yield before, cells
            elif width == 1:
                yield before, [""]

    def _end_of_rows(self, data: bytes, number: int, is_last: bool) -> int:
        """Return where the last whole row that is not blank ends, in the piece of this number."""
        end = len(data)
        while (quote := self.dialect.find_faulty_quote(data, end)) < end:
            # Unless one of these holds, the cell may yet close in the next block.
            if is_last or is_closed(data, quote, end) or len(data) - quote > MAX_LINE_BYTES:
                raise ValueError(
                    f"{self._line(number, count_lines(data[:quote]))}: a quoted cell does not end "
                    'at its closing quote. Close it, and write a quote inside it as "".'
                )
            end = max(data.rfind(b"\n", 0, quote), data.rfind(b"\r", 0, quote)) + 1
        filled = len(data[:end].rstrip(self._blank.encode()))
        return next(_REST_OF_LINE.finditer(data, filled)).end() if filled else 0

    def _line(self, number: int, before: int) -> str:
        """Return the file and line for a message, by reading up to the piece again."""
        earlier = sum(count_lines(piece.data) for piece in islice(self.pieces(), number))
        return f"{self.name}, line {self._skip + earlier + before + 1}"
