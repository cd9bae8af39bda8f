"""Free text as counts of words."""

import re
from functools import cache
from itertools import groupby, pairwise
from typing import Any
from unicodedata import category, normalize

import numpy as np

from posteriori.tables.batch import Bag
from posteriori.tables.columns.factors import factorise

_FEW_ROWS = 8  # Up to this many, splitting in Python is quicker than in Arrow.
_ASCII_WORD = re.compile(r"\w\w+")
# Scripts without spaces between words: Thai, Lao, Burmese, Khmer, Japanese, Chinese and Yi.
_UNSPACED = (
    r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"
    r"\ua000-\ua48f\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
_UNSPACED_LETTER = re.compile(rf"(?=\w)[{_UNSPACED}]")


def find_words(text: str) -> list[str]:
    """Lower-cased runs of two or more letters or digits, with their accents and vowel signs.

    In a script without spaces, each character and each pair of neighbours is a word.

    >>> find_words("A café in 北京, हिन्दी")
    ['café', 'in', '北', '京', '北京', 'हिन्दी']
    """
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    runs, character = _patterns()
    words = []
    # Python would lower-case the Turkish dotted I to an i and a mark.
    for unspaced, word in runs.findall(normalize("NFC", text).replace("İ", "i").lower()):
        characters = character.findall(unspaced)
        words += [word] if word else [*characters, *map("".join, pairwise(characters))]
    return words


def rough_length(text: str) -> float:
    """About how many words a reader would count."""
    unspaced = 0 if text.isascii() else len(_UNSPACED_LETTER.findall(text))
    return max(len(text.split()), unspaced / 1.5)


def count_words(column: Any) -> Bag:
    """How often each row has each of the words that `find_words` finds."""
    if isinstance(column, np.ndarray) and len(column) <= _FEW_ROWS:
        codes, texts = factorise(column)
        bag = _bag([str(texts[code]) if code >= 0 else "" for code in codes])
        bag.counts.sum_duplicates()
        return bag
    import pyarrow as pa
    import pyarrow.compute as pc

    from posteriori.tables.columns import arrow

    if not isinstance(column, pa.Array | pa.ChunkedArray) or not arrow.is_string(column):
        codes, levels = factorise(column)
        column = arrow.from_strings(map(str, levels)).take(arrow.from_numpy(codes, codes >= 0))
    # Arrow splits at spaces. Python's rules for case and letters then see each distinct piece once.
    split = pc.ascii_split_whitespace(arrow.whole(column.cast("large_string")))
    pieces = split.flatten().dictionary_encode()
    by_piece, words = _bag(pieces.dictionary.to_pylist())
    lengths = arrow.to_numpy(split.value_lengths(), 0)
    by_row = _incidence(arrow.to_numpy(pieces.indices), lengths, by_piece.shape[0])
    return Bag(by_row @ by_piece, words)


def _bag(texts: list[str]) -> Bag:
    """With one entry for each use of a word, not yet summed."""
    found = list(map(find_words, texts))
    codes, words = factorise(np.array([word for some in found for word in some], dtype=object))
    return Bag(_incidence(codes, list(map(len, found)), len(words)), words.astype(object))


def _incidence(codes: Any, lengths: Any, width: int) -> Any:
    from scipy.sparse import csr_array

    starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    return csr_array((np.ones(len(codes)), codes, starts), shape=(len(lengths), width))


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """For a run of unspaced characters or a word, and for one character with its marks."""
    marks = ""  # Python's \w leaves them out. Variation selectors only choose a glyph.
    for is_mark, run in groupby(range(0x20000), lambda code: category(chr(code)) in ("Mn", "Mc")):
        if is_mark and (codes := list(run))[0] != 0xFE00:
            marks += f"{chr(codes[0])}-{chr(codes[-1])}"
    character, letter = rf"{_UNSPACED_LETTER.pattern}[{marks}]*", rf"[^\W{_UNSPACED}]"
    runs = rf"((?:{character})+)|({letter}(?:{letter}|[{marks}])+)"
    return re.compile(runs), re.compile(character)
