"""How separators and quotes divide the lines of a text file into cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from io import StringIO

import numpy as np

from posteriori.files.formats.text import MAX_LINE_BYTES

# A quoted cell, in which a quote is written twice.
_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'
# Spaces at either end of a line or after another space. Group 1 keeps those within quotes.
_SPARE_SPACES = re.compile(rb"(?<![^ \r\n])(?:(%b?)| ++)| ++(?![^\r\n])" % _QUOTED)


@dataclass(frozen=True)
class Dialect:
    """A delimiter, of which a space stands for any run of blanks, and whether quotes count."""

    delimiter: str
    quoting: bool = True

    def records(self, text: str | Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        """Yield each record of a text or of its lines, with the number of lines before it."""
        csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE_BYTES))
        reader = csv.reader(
            StringIO(text, newline="") if isinstance(text, str) else text,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoting else csv.QUOTE_NONE,
            skipinitialspace=True,
        )
        before = 0
        for cells in reader:
            yield before, cells
            before = reader.line_num

    def unpad(self, data: bytes) -> bytes:
        """Return the text less spaces that align it or precede a quote, which Arrow misreads."""
        if self.delimiter == " ":
            return _single_spaced(data.replace(b"\t", b" "))
        if not self.quoting or b'"' not in data or b" " not in data:
            return data
        space_before_quote = re.escape(self.delimiter.encode()) + rb' +"'
        if self._quotes_alternate(data) or not re.search(space_before_quote, data):
            return data
        return re.sub(rb"(?<!%b) *+(%b?)" % (self._cell_character, _QUOTED), rb"\1", data)

    def find_faulty_quote(self, data: bytes, end: int) -> int:
        """Return where the first quote is that opens a cell and does not end it, or else `end`."""
        if not self.quoting or b'"' not in data:
            return end
        if self._quotes_alternate(data[:end], must_close=True):
            return end
        inside = self._cell_character
        plain_text = rb'[^"]++'
        quoted_cell = rb"(?<!%b)%b *(?!%b)" % (inside, _QUOTED, inside)
        quote_within_cell = rb'(?<=%b)"' % inside  # As in 5" nail.
        sound_text = rb"(?:%b|%b|%b)*+" % (plain_text, quoted_cell, quote_within_cell)
        return next(re.compile(sound_text).finditer(data, 0, end)).end()

    def _quotes_alternate(self, data: bytes, must_close: bool = False) -> bool:
        """Return whether quotes open and close cells in turn, which is usual and quick to see."""
        text = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(text == ord('"'))
        # Clipping makes a quote at either end of the text its own neighbour.
        before_opening = quotes[::2] - 1
        after_closing = quotes[1::2] + 1
        outside = text.take(np.concatenate([before_opening, after_closing]), mode="clip")
        stray = outside.tobytes().translate(None, f'{self.delimiter}"\r\n'.encode())
        if must_close and len(quotes) % 2:
            return False
        return not stray

    @property
    def _cell_character(self) -> bytes:
        """A pattern for a character that ends neither a cell nor a line."""
        return rb"[^%b\r\n]" % re.escape(self.delimiter.encode())


def _single_spaced(data: bytes) -> bytes:
    """Return lines with one space between their cells, and none at their ends."""
    lines = data.splitlines()
    if b"  " not in b" %b " % b" ".join(lines):
        return data
    if b'"' in data:
        return _SPARE_SPACES.sub(rb"\1", data)
    return b"".join(b" ".join(line.split()) + b"\n" for line in lines)  # Far quicker.


def is_closed(data: bytes, quote: int, end: int) -> bool:
    """Return whether the quote at this position has a partner before `end`."""
    return re.compile(_QUOTED).match(data, quote, end) is not None
