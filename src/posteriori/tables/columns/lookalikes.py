"""Labels and categories that are probably one thing typed in two ways."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from typing import Any
from unicodedata import normalize

_FINAL_STOPS = re.compile(r"(?<=[^.])\.+$")
_WHOLE_WITH_DECIMALS = re.compile(r"([-+]?\d+)\.0+")
_TRUTH_PATTERN = re.compile("(?i:true|false)")
_TRUTH_OR_WHOLE = re.compile(rf"{_TRUTH_PATTERN.pattern}|-?\d+(\.0+)?")


def fold(name: str) -> str:
    """Return a name without regard to letter case, spacing and Unicode's variant forms."""
    return " ".join(normalize("NFKC", name).split()).casefold()


def plain_spelling(text: str) -> str:
    """Return a text folded, and less a final stop or the .0 of a whole number. 1.10 stays 1.10."""
    text = _FINAL_STOPS.sub("", fold(text))
    whole = _WHOLE_WITH_DECIMALS.fullmatch(text)
    return whole[1] if whole else text


def alike(values: Iterable[Any]) -> list[list[str]]:
    """Return the groups of texts that differ only in spelling, sorted.

    >>> alike(["1", "1.0", "1.1", "1.10", "a", "A."])
    [['1', '1.0'], ['A.', 'a']]
    """
    groups = defaultdict(list)
    for text in sorted({str(value) for value in values if isinstance(value, str)}):
        groups[plain_spelling(text)].append(text)
    return [group for group in groups.values() if len(group) > 1]


def usual_spellings(
    counts: Mapping[Any, int], known: Container[Any] = (), *, is_label: bool, as_typed: bool
) -> tuple[dict[str, str], dict[str, str]]:
    """Return two mappings to the usual spelling: from forms of one value, and from rare strays.

    Programs write one truth value as TRUE or True, and one code as 1 or 1.0. Those are always
    joined, except that labels keep their digits. Any other spelling is joined only if it is rare,
    and never in a column that is taken `as_typed`, or if just one value would be left. `counts`
    gives each value's rows, and the `known` values stay as they are.

    >>> counts = {"Adelie": 150, "ADELIE": 1, "AA": 900, "Aa": 95, "aa": 3, "1": 9, "1.0": 8}
    >>> usual_spellings(counts, is_label=False, as_typed=False)
    ({'1.0': '1'}, {'ADELIE': 'Adelie'})
    """
    forms: dict[str, str] = {}
    strays: dict[str, str] = {}
    one_value = _TRUTH_PATTERN if is_label else _TRUTH_OR_WHOLE
    for group in alike(counts):
        usual = max(group, key=lambda text: (text in known, counts[text]))
        others = [text for text in group if text != usual]
        to_usual = {text: usual for text in others if text not in known}
        if all(map(one_value.fullmatch, group)):
            forms |= to_usual
        # Where two spellings are common, spelling evidently matters, and a rare third one stays.
        elif not as_typed and all(_is_rare(counts[text], counts[usual]) for text in others):
            strays |= to_usual
    n_values_left = len(counts) - len(forms) - len(strays)
    if n_values_left < 2:
        return forms, {}
    return forms, strays


def _is_rare(n_rows: int, n_usual_rows: int) -> bool:
    """Return whether these are at most 1 row in 100, or up to 3 rows and at most 1 in 10."""
    return 100 * n_rows <= n_usual_rows or (n_rows <= 3 and 10 * n_rows <= n_usual_rows)
