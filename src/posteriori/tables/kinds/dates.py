"""Telling dates that were typed as text from other text."""

import math

from posteriori.tables.columns.census import Census
from posteriori.tables.columns.dates import day_orders, parse_hours
from posteriori.tables.kinds.verdicts import DATES, DAY_IN_DOUBT, PARTIAL_DATES, Verdict

_MAX_PARSED_TEXTS = 30  # Parsing is slow, and this many tell dates from anything else.
_MIN_SHARE_OF_DATES = 0.8  # Leaves room for remarks such as "unknown" among dates.


def are_dates(numbers: Census, words: Census) -> bool:
    """Return whether most of the cells, or of the values, of a column with these are dates."""
    tried = _spread_sample(words)
    dates = [text for text in tried if parse_hours(text) is not None]
    if not dates:
        return False
    share_of_cells = sum(words[text] for text in dates) / sum(words[text] for text in tried)
    share_of_values = len(dates) / len(tried)
    share_of_words = words.total() / (words.total() + numbers.total())
    return share_of_words * max(share_of_cells, share_of_values) >= _MIN_SHARE_OF_DATES


def judge_dates(words: Census) -> Verdict:
    """Return how to read a column of dates, or why it cannot be read."""
    parsed = map(parse_hours, _spread_sample(words))
    if all(hours is None or math.isnan(hours) for hours in parsed):
        return PARTIAL_DATES
    orders = day_orders(words)
    if orders is None:
        return DATES
    if len(orders) == 1:
        return DATES._replace(day_first=orders.pop())
    return DAY_IN_DOUBT


def _spread_sample(words: Census) -> list[str]:
    """Return a few of the texts, evenly spaced in alphabetical order."""
    ordered = sorted(words)
    step = len(ordered) // _MAX_PARSED_TEXTS + 1
    return ordered[::step]
