"""A text file, plain or gzipped, read in whole lines."""

import gzip
import io
import re
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

MAX_LINE_BYTES = 16 * 2**20  # So that a file without line endings is not read whole.
# The head, from which a layout is judged, is this many bytes and then this many lines, which gives
# even a very wide file a few rows.
HEAD_BYTES = 2**17
_HEAD_LINES = 10
_GZIP = b"\x1f\x8b"
_BAD_BYTE = re.compile("[\ud800-\udfff]")  # As the "surrogateescape" handler leaves it.


class Text:
    """A text file that can be read again and again. `head` holds its first lines."""

    def __init__(self, path: Path, name: str, encoding: str | None = None) -> None:
        self.path = path
        self.name = name
        self.encoding = encoding or "UTF-8"
        self.size = path.stat().st_size
        self.head = self.head_after(0)
        if "\0" in self.head:
            raise self._undecodable(self._find(lambda line: "\0" in line), "a NUL byte")

    def head_after(self, skip: int) -> str:
        """Return the first lines that follow `skip` lines."""
        with self._open(skip) as (text, _):
            return self._read(text, HEAD_BYTES, _HEAD_LINES).decode()

    def lines(self, skip: int) -> Generator[str]:
        """Yield each line that follows `skip` lines, with its ending."""
        with self._open(skip) as (text, _):
            while line := self._read(text, 0):
                yield line.decode()

    def blocks(self, size: int, skip: int = 0) -> Iterator[tuple[bytes, float]]:
        """Yield blocks of about `size` characters in UTF-8, each with the share read so far."""
        with self._open(skip) as (text, raw):
            while block := self._read(text, size):
                yield block, raw.tell() / self.size

    def _read(self, text: IO[str], size: int, n_lines: int = 1) -> bytes:
        """Return the next `size` characters and then `n_lines` lines, in UTF-8."""
        block = text.read(size)
        lines = [text.readline(MAX_LINE_BYTES) for _ in range(n_lines)]
        if MAX_LINE_BYTES in map(len, lines):
            raise ValueError(
                f"{self._find(lambda line: len(line) == MAX_LINE_BYTES)}: the row is longer than "
                f"the limit of {MAX_LINE_BYTES // 2**20} MB. Check that the file is a table."
            )
        try:
            return "".join([block, *lines]).encode()
        except UnicodeEncodeError:
            raise self._undecodable(self._find(_BAD_BYTE.search)) from None

    @contextmanager
    def _open(self, skip: int = 0) -> Iterator[tuple[IO[str], IO[bytes]]]:
        """Yield the text past any byte order mark and `skip` lines, and the file on disk."""
        try:
            with self.path.open("rb") as raw:
                stream: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == _GZIP else raw
                with io.TextIOWrapper(
                    stream, self.encoding, errors="surrogateescape", newline=""
                ) as text:
                    if text.read(1) != "\ufeff":
                        text.seek(0)
                    while skip and text.readline():
                        skip -= 1
                    yield text, raw
        except UnicodeError:
            raise self._undecodable(self.name) from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{self.name} is a damaged or cut-off gzip file: {error}") from None

    def _find(self, is_faulty: Callable[[str], Any]) -> str:
        """Return the file and the number of its first faulty line, for a message."""
        with self._open() as (text, _):
            lines = iter(partial(text.readline, MAX_LINE_BYTES), "")
            number = next(at for at, line in enumerate(lines, 1) if is_faulty(line))
        return f"{self.name}, line {number}"

    def _undecodable(self, place: str, found: str = "a byte") -> ValueError:
        return ValueError(
            f"{place}: {found} here is not text in the {self.encoding} encoding. If the file is a "
            "table, name its encoding with --encoding, such as cp1252 or utf-16, or save it as "
            "UTF-8."
        )


def count_lines(data: bytes) -> int:
    """Return the number of line endings, of which CR LF is one."""
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")
