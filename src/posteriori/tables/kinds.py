"""Deciding how each column is modelled. Arrays, frames and files share these rules."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np

from posteriori.tables.batch import Array
from posteriori.tables.factors import factorise
from posteriori.tables.numbers import as_array, holds_numbers, take
from posteriori.tables.schema import Kind, Schema
from posteriori.tables.spelling import PLAIN, Notation, quoted

SAMPLE_CELLS = 10_000
ENOUGH = 20  # With fewer rows than this, values can all differ, or count up, by chance.
_NEARLY_ALL = 0.9
_PROSE_WORDS = 4

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|(row|record|case|serial)[\W_]?(id|no|num|number|names?)"
    r"|unnamed: \d+|__index_level_\d+__|index|row|#|)|.*[a-z](Id|ID)"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    rf"|\d\d?\.?[- ]{_MONTH}[- ,]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
)
_TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[-+]\d\d(:?\d\d)?)?"
_DATE = re.compile(rf"({_DAY})([t, ]+{_TIME})?|(?=.*:.*:){_TIME}", re.IGNORECASE)
# A quantity in a notation that is not read: with a currency, a unit, brackets or the other mark.
_DRESSED = re.compile(
    r"[-+(']?[$€£¥]? ?-?(\d{1,3}([., ]\d{3})+|\d+)([.,]\d+)?"
    r"(\s?[%$€£¥)-]|(?P<unit>\s[^\W\d]{1,4}))?"
)

Verdict = tuple[Kind, str]  # A kind and, for an ignored column, the reason.
_NUMERIC, _CATEGORICAL = (Kind.NUMERIC, ""), (Kind.CATEGORICAL, "")
_IDENTIFIER, _DATES = (Kind.IGNORED, "an identifier"), (Kind.IGNORED, "dates or times")
EMPTY = (Kind.IGNORED, "empty")


def find_column(wanted: Any, names: Sequence[str]) -> int:
    """The position of a column: by exact name, else ignoring case and outer spaces."""
    if isinstance(wanted, int | np.integer) and not isinstance(wanted, bool):
        if not -len(names) <= wanted < len(names):
            raise ValueError(f"There is no column {wanted}: positions end at {len(names) - 1}.")
        return int(wanted) % len(names)
    if not isinstance(wanted, str):
        raise ValueError(f"Give columns by name or position, not as {wanted!r}.")
    if wanted in names:
        return names.index(wanted)
    key, keys = fold(wanted), [fold(name) for name in names]
    if keys.count(key) == 1:
        return keys.index(key)
    from difflib import get_close_matches

    if near := get_close_matches(key, keys, n=1):
        hint = f"Did you mean {quoted(names[keys.index(near[0])])}?"
    else:
        hint = f"The columns are {', '.join(map(quoted, names[:12]))}{', ..' * (len(names) > 12)}."
    raise ValueError(f"There is no column {quoted(wanted)}. {hint}")


def fold(name: str) -> str:
    return " ".join(normalize("NFKC", name).split()).casefold()


def declared_kinds(
    names: Sequence[str], categorical: Any, text: Any, ignore: Any
) -> dict[int, Verdict]:
    """The kinds a user asked for, by position. Each argument is None, a column or several."""
    declared: dict[int, Verdict] = {}
    for kind, given in ((Kind.CATEGORICAL, categorical), (Kind.TEXT, text), (Kind.IGNORED, ignore)):
        if given is None:
            continue
        several = isinstance(given, Iterable) and not isinstance(given, str)
        for wanted in given if several else [given]:
            position = find_column(wanted, names)
            earlier, _ = declared.setdefault(position, (kind, "as asked" * (kind is Kind.IGNORED)))
            if earlier is not kind:
                raise ValueError(
                    f"Column {quoted(names[position])} cannot be both {earlier} and {kind}."
                )
    return declared


def build_schema(
    names: Sequence[str], verdicts: Sequence[Verdict], named: bool, target: str | None = None
) -> Schema:
    reasons = {name: reason for name, (_, reason) in zip(names, verdicts, strict=True) if reason}
    if len(reasons) == len(names):
        listed = "".join(f" {quoted(name)}: {why}." for name, why in list(reasons.items())[:5])
        raise ValueError(
            f"No column is left to learn from.{listed} To use a column that was left out, "
            "declare it categorical or text."
        )
    return Schema(tuple(names), tuple(kind for kind, _ in verdicts), named, reasons, target)


def judge(column: Any, name: str | None, notation: Notation = PLAIN) -> Verdict:
    """The kind of a column, which has no `name` in an array.

    Text that is nearly all numbers counts as numeric, so that reading it refuses the stray cell.
    """
    if holds_numbers(column):
        return judge_numbers(column, name)
    is_array = isinstance(column, np.ndarray)
    spelled = column.dtype.name if is_array else str(column.type)
    if spelled.startswith(("bool", "dictionary")):
        return _CATEGORICAL
    if spelled.startswith(("date", "time", "duration")):
        return _DATES
    if spelled.startswith(("list", "large_list", "fixed_size_list", "struct", "map")):
        return Kind.IGNORED, "nested values"
    step = -(-len(column) // SAMPLE_CELLS) or 1
    codes, levels = factorise(take(column, np.arange(0, len(column), step)))
    if step > 1 and (codes >= 0).sum() < ENOUGH:
        codes, levels = factorise(column)
    codes = codes[codes >= 0]
    if not len(codes):
        return EMPTY if name is not None else _NUMERIC
    if levels.dtype.kind == "b":
        return _CATEGORICAL
    if levels.dtype.kind != "O":
        return judge_numbers(levels[codes], name)
    return _judge_text(codes, levels, name, notation)


def judge_numbers(column: Any, name: str | None) -> Verdict:
    if name is None:
        return _NUMERIC
    id_name = _ID_NAME.fullmatch(name.strip())
    if not id_name and len(column) < ENOUGH:
        return _NUMERIC
    values = as_array(column[:SAMPLE_CELLS])
    if id_name:
        values = values[~np.isnan(values)]
        whole = len(values) > 1 and (values == np.floor(values)).all()
        return _IDENTIFIER if whole and len(np.unique(values)) == len(values) else _NUMERIC
    counts_rows = values[0] in (0, 1) and (values[1:] == values[:-1] + 1).all()
    return _IDENTIFIER if counts_rows else _NUMERIC


def _judge_text(codes: Array, levels: Array, name: str | None, notation: Notation) -> Verdict:
    numbers = [notation.read(level) for level in levels]
    cells: Counter[str] = Counter()
    for level, number, count in zip(levels, numbers, np.bincount(codes).tolist(), strict=False):
        if count and number == number:  # NaN stands for a missing cell.
            cells[level.strip()] += count
    total = cells.total()
    if not total:
        return EMPTY

    def share(test: Callable[[str], Any]) -> float:
        return sum(count for cell, count in cells.items() if test(cell)) / total

    if None not in numbers:
        return judge_numbers(np.array(numbers)[codes], name)
    if share(_DATE.fullmatch) >= _NEARLY_ALL:
        return _DATES
    distinct = len(cells) / total
    if name and _ID_NAME.fullmatch(name.strip()) and distinct >= _NEARLY_ALL:
        return _IDENTIFIER
    varied = len(cells) >= ENOUGH
    quantities = {cell for cell in cells if _is_quantity(cell, notation, varied)}
    numeric = share(quantities.__contains__)
    # Codes such as 2, 3, 4 and "5more" are categories; decimals or many values are measurements.
    measured = len(quantities) >= 0.8 * len(cells) or any(notation.decimal in q for q in quantities)
    if numeric >= _NEARLY_ALL or (numeric > 0.5 and measured):
        return _NUMERIC
    words = sum(len(cell.split()) * count for cell, count in cells.items()) / total
    if words >= _PROSE_WORDS and (distinct > 0.5 or len(cells) > 200):
        return Kind.TEXT, ""
    return _IDENTIFIER if total >= ENOUGH and distinct >= _NEARLY_ALL else _CATEGORICAL


def _is_quantity(cell: str, notation: Notation, varied: bool) -> bool:
    """A few values with units ("1 year", "2 years") are categories; many are measurements."""
    if notation.read(cell) is not None:
        return True
    dressed = _DRESSED.fullmatch(cell)
    return dressed is not None and (varied or not dressed["unit"])
