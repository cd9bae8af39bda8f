"""Telling measurements that were typed as text from categories that happen to hold digits."""

import re
from collections import Counter

from posteriori.tables.columns.census import Census
from posteriori.tables.columns.spelling import Notation, read_duration
from posteriori.tables.kinds.identifiers import MIN_EVIDENCE

# One typo among five cells still leaves a measurement. Codes that are often plain digits, such as
# the Titanic's tickets at 75%, stay under it.
_MIN_SHARE_OF_QUANTITIES = 0.8

# A number in a notation that is not read: with a currency, a unit, brackets or the other mark.
_SIGN = r"[$£¥\u20a0-\u20c0]"
_CURRENCY = (
    rf"[A-Z]{{0,2}}{_SIGN}|USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|BRL|SEK|NOK|DKK|ZAR|Rs\.?|kr\.?"
)
_QUANTITY = re.compile(
    rf"[-+(']?({_CURRENCY})?\s?-?(\d{{1,3}}([., ]\d{{3}})+|\d+)(?P<fraction>[.,]\d+)?"
    rf"(\s?([%)-]|{_SIGN})|(?P<unit>\s?(?!(st|nd|rd|th)$)(°|(°\s?)?[^\W\d]{{1,5}})(/\w{{1,4}})?))?"
)


def are_measurements(numbers: Census, words: Census, notation: Notation) -> bool:
    """Return whether a column with these numbers and these other texts measures something.

    It does if most of its cells, or of its many values, are quantities. A few whole numbers that
    repeat are codes, however, as in 0, 1, 2 and "3 or more".
    """
    with_units = _with_units(words)
    durations = [text for text in words if read_duration(text) is not None]
    quantities = numbers + Counter({text: words[text] for text in [*with_units, *durations]})
    if not quantities:
        return False
    has_fractions = any(number % 1 for number in numbers) or any(with_units.values())
    are_few_and_repeat = (
        len(quantities) < MIN_EVIDENCE and 2 * len(quantities) <= quantities.total()
    )
    if are_few_and_repeat and not has_fractions:
        return False
    # Values such as <0.5 count only now, since alone they might be bands such as <18 and >65.
    for text, count in words.items():
        if notation.read_limit(text) is not None:
            quantities[text] = count
    share_of_cells = quantities.total() / (numbers.total() + words.total())
    if share_of_cells >= _MIN_SHARE_OF_QUANTITIES:
        return True
    share_of_values = len(quantities) / (len(numbers) + len(words))
    return share_of_values >= _MIN_SHARE_OF_QUANTITIES and len(quantities) >= MIN_EVIDENCE


def _with_units(words: Census) -> dict[str, bool]:
    """Return the texts such as $5 and 2.5kg, and whether each has a fraction.

    Only a column's commonest unit counts, so that seats such as 12A and 12B are no quantities.
    """
    matches = {text: match for text in words if (match := _QUANTITY.fullmatch(text))}
    units = Counter(match["unit"] for match in matches.values() if match["unit"])
    usual_unit = max(sorted(units), key=units.__getitem__, default=None)
    return {
        text: bool(match["fraction"])
        for text, match in matches.items()
        if match["unit"] in (None, usual_unit)
    }
