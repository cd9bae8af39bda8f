"""How numbers and missing cells are written as text."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

# These three sets match in any letter case. The first is what a spreadsheet shows for a fault.
ERRORS = frozenset(
    {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
)
MISSING = ERRORS | {"", "na", "n/a", "<na>", "nan", "null", "\\n", "?"}
# The further ones could be real categories, so they mean a gap only among numbers.
MISSING_NUMBER = MISSING | {"none", "missing", "nat", "n.a.", "-", "--", ".", "\u2013", "\u2014"}

MAX_NAMED = 5  # Of the columns or findings of one kind in a message. More would not be read.
_MAX_QUOTED_CHARACTERS = 60  # So that a message stays on a line or two.
_SECONDS_IN_A_DAY = 86_400
_VARIANTS = str.maketrans("\u2212\uff0d\uff0b\uff0e", "--+.")  # The minus sign, and full widths.
_BOUND = re.compile(r"(?P<sign>[<≤>≥])=?(?P<limit>.+)")
_DURATION = re.compile(
    r"((?P<days>-?\d+) days?,? )?(?P<sign>[-+])?(?P<clock>\d+(:[0-5]\d){1,2}([.,]\d+)?)"
    r"( ?(?P<half>[ap])\.?m\.?)?"
)
_UNDETECTED = re.compile(
    r"(<|below) ?(l?lo[dq]|m?dl|rl)|b(dl|l[dq]|ql)|n\.? ?d\.?|(not |non-?|un)detect(ed)?"
)


@dataclass(frozen=True)
class Notation:
    """The decimal mark, and whether the other mark may group thousands."""

    decimal: str = "."
    grouped: bool = False

    def read(self, text: str) -> float | None:
        """Return the number in a cell: NaN if it is missing, None if it is not a number."""
        text = text.strip().lower()
        if text in MISSING_NUMBER:
            return math.nan
        text = text.translate(_VARIANTS)
        if not self._pattern.fullmatch(text):
            return None
        return float(text.translate(self._to_python))

    def read_limit(self, text: str) -> float | None:
        """Return the number that stands for a value beyond a detection limit, or else None.

        >>> [PLAIN.read_limit(text) for text in ("<0.5", "n.d.", "> 90", "low")]
        [0.25, 0.0, 90.0, None]
        """
        text = text.strip().lower()
        if _UNDETECTED.fullmatch(text):
            return 0.0
        bound = _BOUND.fullmatch(text)
        if bound is None:
            return None
        limit = self.read(bound["limit"])
        if limit is None or not math.isfinite(limit):
            return None
        if bound["sign"] in "<≤" and limit > 0:
            return limit / 2  # The middle of the range from 0, in which the true value lies.
        return limit

    @cached_property
    def _separators(self) -> str:
        """The characters that may group thousands."""
        spaces_and_apostrophes = " '\u2019\u00a0\u202f"
        if not self.grouped:
            return spaces_and_apostrophes
        other_mark = "," if self.decimal == "." else "."
        return spaces_and_apostrophes + other_mark

    @cached_property
    def _to_python(self) -> dict[int, int | None]:
        return str.maketrans(self.decimal, ".", self._separators)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        whole = rf"(\d+|[1-9]\d{{0,2}}([{self._separators}]\d{{3}})+)"
        mark = f"[{self.decimal}]"
        return re.compile(rf"[-+]?(({whole}({mark}\d*)?|{mark}\d+)(e[-+]?\d+)?|inf|infinity)")


PLAIN = Notation()


class CellError(ValueError):
    """A cell that cannot be read. `row` counts from 0; a file reader turns it into a line."""

    def __init__(self, column: str, row: int, problem: str) -> None:
        super().__init__(column, row, problem)
        self.column = column
        self.row = row
        self.problem = problem

    def __str__(self) -> str:
        return f"Column {self.column!r}, row {self.row} (counting from 0): {self.problem}"


class NumberError(CellError):
    """Text where a number should be. `other_mark` is whether another notation would read it."""

    def __init__(self, column: str, row: int, cell: str) -> None:
        self.cell = cell
        self.other_mark = any(Notation(mark, grouped=True).read(cell) is not None for mark in ".,")
        advice = (
            "Correct the cell, drop the column or, if it means a gap, list it in missing_values."
        )
        if self.other_mark:
            advice = "Write it with a decimal point and no thousands separator."
        super().__init__(column, row, f"{quoted(cell)} is not a number. {advice}")
        self.args = column, row, cell  # For pickling.


def read_duration(text: str) -> float | None:
    """Return the seconds in a duration or since midnight, or None for other text.

    >>> [read_duration(text) for text in ("18:50", "1:00:02.5", "2 days 00:00:00", "2:30 PM")]
    [1130.0, 3602.5, 172800.0, 52200.0]
    """
    found = _DURATION.fullmatch(text.strip().lower())
    if found is None:
        return None
    fields = [float(field) for field in found["clock"].replace(",", ".").split(":")]
    if found["half"]:  # A.m. or p.m., so the first field is hours, and the seconds may be absent.
        fields[0] %= 12
        if found["half"] == "p":
            fields[0] += 12
        if len(fields) == 2:
            fields.append(0)
    seconds: float = sum(field * 60**power for power, field in enumerate(reversed(fields)))
    if found["sign"] == "-":
        seconds = -seconds
    return _SECONDS_IN_A_DAY * float(found["days"] or 0) + seconds


def infinite_cell(column: str, row: int) -> CellError:
    return CellError(column, row, "the value is infinite (inf). Correct or empty the cell.")


def quoted(value: object) -> str:
    """Return a user's text for a message: short, on one line, with control characters escaped."""
    text = str(value)
    if len(text) > _MAX_QUOTED_CHARACTERS:
        text = text[: _MAX_QUOTED_CHARACTERS - 3] + "..."
    return repr(text)


def first_few(values: Sequence[object], count: int = MAX_NAMED) -> str:
    """Return the first few values, quoted, for a message.

    >>> first_few("abc", 2)
    "'a', 'b', ..."
    """
    listed = ", ".join(map(quoted, values[:count]))
    return f"{listed}, ..." if len(values) > count else listed
