"""Free text as counts of words."""

import re
from typing import Any

import numpy as np

from posteriori.tables.batch import Bag
from posteriori.tables.factors import factorise

_WORD = re.compile(r"\w\w+")


def count_words(column: Any) -> Bag:
    """Lower-cased runs of two or more letters or digits, as `CountVectorizer` finds them."""
    import pyarrow.compute as pc
    from scipy.sparse import csr_array

    from posteriori.tables import arrow

    if isinstance(column, np.ndarray) or not arrow.is_string(column):
        codes, levels = factorise(column)
        column = arrow.from_strings(map(str, levels)).take(arrow.from_numpy(codes, codes >= 0))
    # Arrow splits at spaces. Python's rules for case and letters then see each distinct piece once.
    split = pc.ascii_split_whitespace(arrow.whole(column.cast("large_string")))
    pieces = split.flatten().dictionary_encode()
    found = [_WORD.findall(piece.lower()) for piece in pieces.dictionary.to_pylist()]
    word_codes, words = factorise(np.array([word for some in found for word in some], dtype=object))

    def incidence(codes: Any, lengths: Any, width: int) -> Any:
        starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        return csr_array((np.ones(len(codes)), codes, starts), shape=(len(lengths), width))

    lengths = arrow.to_numpy(split.value_lengths(), 0)
    rows_by_piece = incidence(arrow.to_numpy(pieces.indices), lengths, len(found))
    pieces_by_word = incidence(word_codes, [len(some) for some in found], len(words))
    return Bag(rows_by_piece @ pieces_by_word, words.astype(object))
