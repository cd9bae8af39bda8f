"""Dates and times typed as text, which `dateutil` recognises and reads."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from functools import cache, lru_cache
from typing import Any

from posteriori.tables.kinds.census import Census

# No part of a timestamp needs its minutes, and without them far fewer texts have to be parsed.
MINUTES = r"(\b\d\d?|T\d\d):\d\d(:\d\d([.,]\d+)?)?"
ON_THE_HOUR = r"\1:00"

_TRIED_VALUES = 30  # Parsing is slow, and this many tell dates from anything else.
_MOSTLY = 0.8  # Leaves room for remarks such as "unknown" among dates.
_LENGTHS = range(6, 61)  # From Jul-23 to a weekday, a date, a time and a zone in words.
_YEARS = range(1800, 2201)  # Outside these, 1234-5 is a code and no month.
_VERSION = re.compile(r"\d+\.\d+\.\d|\d\.\d+\.\d\d")
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)[-/. ](\d\d?)[-/. ]\d\d")
_EPOCH = date(1970, 1, 1).toordinal()


def are_dates(words: Census, n_numbers: int) -> bool:
    """Return whether most of a column's cells or values are dates, given those that are words."""
    tried = _some(words)
    dates = [text for text in tried if _parse(text, False) is not None]
    if not dates:
        return False
    share_of_cells = sum(words[text] for text in dates) / sum(words[text] for text in tried)
    share_of_words = words.total() / (words.total() + n_numbers)
    return share_of_words * max(share_of_cells, len(dates) / len(tried)) >= _MOSTLY


def are_whole_dates(words: Census) -> bool:
    """Return whether these dates have their day and year, unlike Jul-23."""
    found = (_parse(text, False) for text in _some(words))
    return any(hours is not None and not math.isnan(hours) for hours in found)


def _some(words: Census) -> list[str]:
    ordered = sorted(words)
    return ordered[:: len(ordered) // _TRIED_VALUES + 1]


def day_orders(texts: Iterable[str]) -> set[bool] | None:
    """Return the values of "the day comes first" that suit all these dates, or None if no matter.

    >>> day_orders(["03/04/2024", "25/04/2024"]), day_orders(["2024-04-03"])
    ({True}, None)
    """
    pairs = [(int(m[1]), int(m[2])) for m in map(_DAY_AND_MONTH.search, texts) if m]
    if not pairs:
        return None
    orders = set()
    if all(first <= 12 for first, _ in pairs):
        orders.add(False)
    if all(second <= 12 for _, second in pairs):
        orders.add(True)
    return orders


def read_hour(text: str, day_first: bool | None) -> float:
    """Return the whole hours from 1970 to a date's local time, or NaN if they are not known.

    With `day_first` None, a date such as 03/04/2024 is not known.
    """
    with suppress(ValueError):
        return _hours(datetime.fromisoformat(text))
    text = re.sub(MINUTES, ON_THE_HOUR, text.strip(), count=1)
    orders = day_orders([text])
    if orders is not None and len(orders) == 2 and day_first is None:
        return math.nan
    hours = _parse(text, orders is not None and bool(day_first))
    return math.nan if hours is None else hours


@lru_cache(maxsize=2**16)
def _parse(text: str, day_first: bool) -> float | None:
    """Return the hours from 1970; NaN for a date that lacks its day or year; None for no date."""
    if len(text) not in _LENGTHS or not re.search(r"\d", text) or _VERSION.fullmatch(text):
        return None
    text = re.sub(r"(?<=\d{4}):(?=\d\d:)", " ", text)  # As web servers and SAS join the time.
    try:
        # What the text does not give comes from the default, and so differs between these.
        first, second = (
            _parser().parse(text, default=default, ignoretz=True, dayfirst=day_first)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 15))
        )
    except (ValueError, ArithmeticError):
        return None
    has_year = first.year == second.year
    has_day = first.day == second.day
    if first.month != second.month:
        return None
    if has_year and has_day:
        return _hours(first)
    names_month = any(map(str.isalpha, text))
    return math.nan if (has_year and first.year in _YEARS) or (has_day and names_month) else None


def _hours(moment: datetime) -> float:
    return 24.0 * (moment.toordinal() - _EPOCH) + moment.hour


@cache
def _parser() -> Any:
    from dateutil import parser  # type: ignore[import-untyped,unused-ignore]

    # The Chinese, Japanese and Korean words for year, month and day only separate the numbers.
    separators = [*parser.parserinfo.JUMP, *"年月日년월일"]
    return parser.parser(type("Words", (parser.parserinfo,), {"JUMP": separators})())
