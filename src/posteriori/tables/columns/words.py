"""Free text as counts of words."""

import re
from functools import cache
from itertools import groupby, pairwise
from typing import Any
from unicodedata import category, normalize

import numpy as np

from posteriori.tables.batch import Bag
from posteriori.tables.columns.factors import factorise

_MAX_TEXTS_IN_PYTHON = 8  # Up to this many, splitting in Python is quicker than in Arrow.
_CHARACTERS_PER_WORD = 1.5  # In Chinese, where most words have one or two.
_VARIATION_SELECTORS = 0xFE00  # The first of them. They are marks that only choose a glyph.
_ASCII_WORD = re.compile(r"\w\w+")
# Scripts without spaces between words: Thai, Lao, Burmese, Khmer, Japanese, Chinese and Yi.
_UNSPACED = (
    r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"
    r"\ua000-\ua48f\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
_UNSPACED_LETTER = re.compile(rf"(?=\w)[{_UNSPACED}]")


def find_words(text: str) -> list[str]:
    """Return lower-cased runs of two or more letters or digits, with their accents and vowel signs.

    In a script without spaces, each character and each pair of neighbours is a word.

    >>> find_words("A café in 北京, हिन्दी")
    ['café', 'in', '北', '京', '北京', 'हिन्दी']
    """
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    # Python would lower-case the Turkish dotted I to an i and a mark.
    text = normalize("NFC", text).replace("İ", "i").lower()
    run_or_word, character = _patterns()
    words = []
    for run, word in run_or_word.findall(text):
        if word:
            words.append(word)
        else:
            characters = character.findall(run)
            words += characters
            words += map("".join, pairwise(characters))
    return words


def rough_length(text: str) -> float:
    """Return about how many words a reader would count."""
    n_unspaced = 0 if text.isascii() else len(_UNSPACED_LETTER.findall(text))
    return max(len(text.split()), n_unspaced / _CHARACTERS_PER_WORD)


def count_words(column: Any) -> Bag:
    """Return how often each row has each of the words that `find_words` finds."""
    if isinstance(column, np.ndarray) and len(column) <= _MAX_TEXTS_IN_PYTHON:
        codes, texts = factorise(column)
        bag = _bag([str(texts[code]) if code >= 0 else "" for code in codes])
        bag.counts.sum_duplicates()
        return bag
    import pyarrow as pa
    import pyarrow.compute as pc

    from posteriori.tables.columns import arrow

    if not isinstance(column, pa.Array | pa.ChunkedArray) or not arrow.is_string(column):
        codes, levels = factorise(column)
        column = arrow.take_or_null(arrow.from_strings(map(str, levels)), codes)
    # Arrow splits at spaces. Python's rules for case and letters then see each distinct token once.
    tokens_by_row = pc.ascii_split_whitespace(arrow.whole(column.cast("large_string")))
    tokens = tokens_by_row.flatten().dictionary_encode()
    words_in_tokens, words = _bag(tokens.dictionary.to_pylist())
    n_tokens = arrow.to_numpy(tokens_by_row.value_lengths(), missing=0)
    tokens_in_rows = _incidence(arrow.to_numpy(tokens.indices), n_tokens, len(tokens.dictionary))
    return Bag(tokens_in_rows @ words_in_tokens, words)


def _bag(texts: list[str]) -> Bag:
    """Return the words of these texts, with one entry for each use of a word, not yet summed."""
    by_text = list(map(find_words, texts))
    uses = np.array([word for words in by_text for word in words], dtype=object)
    codes, words = factorise(uses)
    counts = _incidence(codes, list(map(len, by_text)), len(words))
    return Bag(counts, words.astype(object))


def _incidence(codes: Any, lengths: Any, width: int) -> Any:
    """Return a sparse matrix whose row i has a 1 in each of the next `lengths[i]` of the codes."""
    from scipy.sparse import csr_array

    starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    return csr_array((np.ones(len(codes)), codes, starts), shape=(len(lengths), width))


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Return a pattern for a run of unspaced characters or a word, and one for such a character."""
    marks = _combining_marks()
    character = rf"{_UNSPACED_LETTER.pattern}[{marks}]*"
    letter = rf"[^\W{_UNSPACED}]"
    run_or_word = rf"((?:{character})+)|({letter}(?:{letter}|[{marks}])+)"
    return re.compile(run_or_word), re.compile(character)


def _combining_marks() -> str:
    """Return the ranges of accents and vowel signs, which Python does not count as letters."""
    ranges = ""
    first_two_planes = range(0x20000)
    for is_mark, run in groupby(first_two_planes, lambda code: category(chr(code)) in ("Mn", "Mc")):
        codes = list(run)
        if is_mark and codes[0] != _VARIATION_SELECTORS:
            ranges += f"{chr(codes[0])}-{chr(codes[-1])}"
    return ranges
