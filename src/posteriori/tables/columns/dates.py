"""Dates and times typed as text, which `dateutil` recognises and reads."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from functools import cache, lru_cache
from typing import Any, ClassVar

# No part of a timestamp needs its minutes, and without them far fewer texts have to be parsed.
MINUTES = r"(\b\d\d?|T\d\d):\d\d(:\d\d([.,]\d+)?)?"
ON_THE_HOUR = r"\1:00"

_DATE_LENGTHS = range(6, 61)  # From Jul-23 to a weekday, a date, a time and a zone in words.
_PLAUSIBLE_YEARS = range(1800, 2201)  # Outside these, 1234-5 is a code and no month.
_VERSION_NUMBER = re.compile(r"\d+\.\d+\.\d|\d\.\d+\.\d\d")
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)[-/. ](\d\d?)[-/. ]\d\d")
_EPOCH = date(1970, 1, 1).toordinal()


def day_orders(texts: Iterable[str]) -> set[bool] | None:
    """Return which of day first (True) and month first (False) suit all these dates.

    The result is None if no date begins with a day and a month in digits.

    >>> day_orders(["03/04/2024", "25/04/2024"]), day_orders(["2024-04-03"])
    ({True}, None)
    """
    matches = filter(None, map(_DAY_AND_MONTH.search, texts))
    pairs = [(int(match[1]), int(match[2])) for match in matches]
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
    if orders == {True, False} and day_first is None:
        return math.nan
    if orders is None:  # dateutil would apply the order even to a date that begins with its year.
        day_first = False
    hours = parse_hours(text, bool(day_first))
    return math.nan if hours is None else hours


@lru_cache(maxsize=2**16)
def parse_hours(text: str, day_first: bool = False) -> float | None:
    """Return the hours from 1970, NaN for a date without a day or a year, or None for no date."""
    if (
        len(text) not in _DATE_LENGTHS
        or not re.search(r"\d", text)
        or _VERSION_NUMBER.fullmatch(text)
    ):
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
    is_month_of_year = has_year and first.year in _PLAUSIBLE_YEARS
    is_day_of_month = has_day and names_month
    return math.nan if is_month_of_year or is_day_of_month else None


def _hours(moment: datetime) -> float:
    return 24.0 * (moment.toordinal() - _EPOCH) + moment.hour


@cache
def _parser() -> Any:
    from dateutil import parser  # type: ignore[import-untyped,unused-ignore]

    class Words(parser.parserinfo):  # type: ignore[misc,unused-ignore]
        # The Chinese, Japanese and Korean words for year, month and day only separate the numbers.
        JUMP: ClassVar = [*parser.parserinfo.JUMP, *"年月日년월일"]

    return parser.parser(Words())
