"""What every file format offers: pieces that can be parsed apart from each other."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from posteriori.tables.batch import Array
from posteriori.tables.columns.spelling import Notation, quoted

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class Options:
    """How to read files. Whatever is None is judged from the file.

    Attributes
    ----------
    encoding : str, optional
        Of text files. UTF-8 unless given.
    separator : str, optional
        One character, "tab", or "space" for any run of spaces and tabs.
    decimal : {".", ","}, optional
        The decimal mark. Giving it lets the other mark group thousands.
    header : bool, optional
        Whether the first row holds names. Without a header, columns are called 1, 2, ...
    header_row : int, optional
        The line of the names, counting from 1.
    skip_rows : int, optional
        How many rows below the header are no data, such as units or the wording of questions.
    sheet : str, optional
        The sheet of a spreadsheet.
    missing : sequence of str, optional
        Values that mean a gap, in any column or, written as COLUMN=VALUE, in one.
    needs : sequence of str
        The columns that will be asked for. They show which line is the header, and which sheet
        to read.
    """

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    header_row: int | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    missing: Sequence[str] | None = None
    needs: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', not {quoted(self.decimal)}.")
        if self.header_row is not None and self.header is False:
            raise ValueError("Give --header-row or --no-header, not both.")
        mark = self.delimiter
        if mark is not None and not _can_separate(mark):
            raise ValueError(
                f"--separator must be tab, space or one character such as ';', not {quoted(mark)}."
            )
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(
                f"{quoted(self.encoding)} is not an encoding. Try utf-8, cp1252 or utf-16."
            ) from None

    @property
    def delimiter(self) -> str | None:
        """The character that `separator` stands for."""
        if self.separator is None:
            return None
        return _SEPARATORS.get(self.separator, self.separator)


def _can_separate(mark: str) -> bool:
    return len(mark) == 1 and mark.isascii() and mark not in '"\r\n\0'


class Piece(NamedTuple):
    """Some whole rows. `number` counts pieces from 0; `done` is the share of the file read.

    `weights` start with those of these rows, if the format itself gives rows a weight.
    """

    data: Any
    number: int
    done: float
    last: bool
    weights: Array | None = None


class Reader(Protocol):
    """One open file, whose `size` is in bytes and whose `name` is for messages.

    `named` is False if its columns are only numbered, and None if their names look like data.
    """

    name: str
    columns: tuple[str, ...]
    named: bool | None
    notation: Notation
    notices: list[str]
    size: int

    def pieces(self, wanted: Sequence[int]) -> Iterator[Piece]:
        """Yield the pieces of a new pass over the file, for the columns at these positions."""
        ...

    def parse(
        self, piece: Piece, wanted: Sequence[int], numeric: Collection[int] | None = None
    ) -> Any:
        """Return an Arrow table of the wanted columns.

        `numeric` lists those that are read as numbers, once that is known. They may come back as
        floats.
        """
        ...

    def where(self, piece: Piece, row: int) -> str:
        """Return the file and line of a row, for a message. This may reread the file."""
        ...
