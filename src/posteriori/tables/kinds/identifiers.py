"""Telling columns that name a row or a thing from columns that measure it."""

import re
from collections.abc import Collection
from functools import lru_cache
from itertools import pairwise

# With fewer cells or values than this, they can all differ, count up or be absent by chance.
MIN_EVIDENCE = 20
MAX_EXACT_FLOAT = 2**53  # Beyond this, neighbouring whole numbers are one float.
_FINEST_MEASUREMENT = 1e-9  # As a share of its size. Nothing that large is measured to nine digits.

_WORDS_FOR_SUBJECT = (
    "subject|subj|patient|participant|person|individual|respondent|volunteer|donor|speaker"
    "|student|customer|client|user|animal|mouse|rat|chick"
)
_WORDS_FOR_NUMBER = "no|nr|num|number"
_CODE_NAME = re.compile(
    rf"(.* )?(id|uuid|guid)|id .*|idn(o|um)|(pt|pat|usubj)id|{_WORDS_FOR_SUBJECT}"
    rf"|(.* )?({_WORDS_FOR_SUBJECT}) ?(id|code|{_WORDS_FOR_NUMBER})"
    rf"|(row|record|case|serial) ?(id|names?|{_WORDS_FOR_NUMBER})"
)
_INDEX_NAME = re.compile(r"\s*(Unnamed: 0(\.\d+)?|__index_level_\d+__|#)?\s*")


@lru_cache(maxsize=1024)
def names_a_code(name: str) -> bool:
    """Return whether a column's name says that it holds codes.

    >>> [names_a_code(name) for name in ("store_id", "PatientNo", "paid", "cell_number")]
    [True, True, False, False]
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.replace("#", " no"))
    words = " ".join(re.findall(r"[^\W_]+", spaced)).lower()
    return _CODE_NAME.fullmatch(words) is not None


def names_an_index(name: str) -> bool:
    """Return whether this is what the row labels of a frame or a sheet are called once saved."""
    return _INDEX_NAME.fullmatch(name) is not None


def are_row_numbers(numbers: Collection[float], n_cells: int) -> bool:
    """Return whether these distinct whole numbers count up, each in a cell of its own.

    Some may be absent, as after a split into training and test rows. Measurements would tie about
    half as often as they are neighbours, so 20 neighbours without a tie are no accident.
    """
    ordered = sorted(numbers)
    if n_cells >= MIN_EVIDENCE and abs(ordered[0]) >= MAX_EXACT_FLOAT:
        # They may have run together as floats, so only their narrow range shows what they are.
        return 0 < ordered[-1] - ordered[0] < _FINEST_MEASUREMENT * abs(ordered[0])
    n_neighbours = 1 + sum(after - before == 1 for before, after in pairwise(ordered))
    return len(ordered) == n_cells and n_neighbours >= MIN_EVIDENCE
