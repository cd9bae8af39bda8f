"""Separators and quotes."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from io import StringIO

import numpy as np

from posteriori.files.formats.text import MAX_LINE_BYTES

_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'
_SPARE_SPACES = re.compile(rb"(?<![^ \r\n])(?:(%b?)| ++)| ++(?![^\r\n])" % _QUOTED)


@dataclass(frozen=True)
class Dialect:
    """A space as the delimiter stands for any run of spaces and tabs."""

    delimiter: str
    quoting: bool = True

    def records(self, text: str | Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        """Each record of a text or of its lines, after the number of lines that come before it."""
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
        """Drop the spaces that Arrow would misread: those that align, or come before a quote."""
        if self.delimiter == " ":
            return _single_spaced(data.replace(b"\t", b" "))
        possible = self.quoting and b'"' in data and b" " in data and not self._alternate(data)
        if not possible or not re.search(re.escape(self.delimiter.encode()) + rb' +"', data):
            return data
        return re.sub(rb"(?<!%b) *+(%b?)" % (self._inside, _QUOTED), rb"\1", data)

    def scan(self, data: bytes, end: int) -> int:
        """Where the first quote before `end` is that opens a cell and does not close it."""
        if not self.quoting or b'"' not in data or self._alternate(data[:end], closed=True):
            return end
        # Plain text, quoted cells, and quotes in the middle of a cell, as in 5" nail.
        inside = self._inside
        sound = rb'(?:[^"]++|(?<!%b)%b *(?!%b)|(?<=%b)")*+' % (inside, _QUOTED, inside, inside)
        return next(re.compile(sound).finditer(data, 0, end)).end()

    def _alternate(self, data: bytes, closed: bool = False) -> bool:
        """The usual case, far quicker than the patterns: quotes open and close cells in turn."""
        text = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(text == ord('"'))
        # Clipping makes a quote at either end of the text its own neighbour.
        outside = text.take(np.concatenate([quotes[::2] - 1, quotes[1::2] + 1]), mode="clip")
        stray = outside.tobytes().translate(None, f'{self.delimiter}"\r\n'.encode())
        return not stray and not (closed and len(quotes) % 2)

    @property
    def _inside(self) -> bytes:
        return rb"[^%b\r\n]" % re.escape(self.delimiter.encode())


def _single_spaced(data: bytes) -> bytes:
    lines = data.splitlines()
    if b"  " not in b" %b " % b" ".join(lines):
        return data
    if b'"' in data:
        return _SPARE_SPACES.sub(rb"\1", data)
    return b"".join(b" ".join(line.split()) + b"\n" for line in lines)  # Far quicker.


def is_closed(data: bytes, quote: int, end: int) -> bool:
    """Whether the quote at this position has a partner before `end`."""
    return re.compile(_QUOTED).match(data, quote, end) is not None
