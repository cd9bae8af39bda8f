"""What each class looks like, column by column."""

from dataclasses import dataclass

import numpy as np

from posteriori.analysis.task import Task
from posteriori.analysis.wording import number, plain
from posteriori.kernels.compiler import as_rows
from posteriori.tables.batch import Array
from posteriori.tables.schema import Kind

_MOST_WORDS = 10


@dataclass(frozen=True)
class Trait:
    """One class in one column. The bar runs from `start` to `end`, out of 1, with a `mark`."""

    text: str = "-"
    aside: str = ""
    start: float | None = None
    end: float | None = None
    mark: float | None = None
    words: tuple[str, ...] = ()


def traits(task: Task, position: int, classes: Array) -> list[Trait]:
    """Return a trait of the column at this position for each of the given classes."""
    kind = task.schema.kinds[position]
    j = task.schema.positions(kind).index(position)
    members = [task.truth == k for k in classes]
    if kind is Kind.NUMERIC:
        return _ranges(as_rows(task.batch.numeric[:])[:, j], members)
    if kind is Kind.CATEGORICAL:
        codes, levels = task.batch.categorical
        return [_commonest(codes[own, j], levels[j]) for own in members]
    counts, words = task.batch.text[j]
    return [_telling_words(counts, words, own) for own in members]


def _ranges(column: Array, members: list[Array]) -> list[Trait]:
    """Return each class's median and middle 80%, on a scale that all classes share."""
    values = [column[own & ~np.isnan(column)] for own in members]
    ranges = {k: np.quantile(each, [0.1, 0.5, 0.9]) for k, each in enumerate(values) if len(each)}
    found = [Trait()] * len(members)
    if not ranges:
        return found
    least = np.min(list(ranges.values()))
    span = np.ptp(list(ranges.values())) or 1
    decimals = max(2 - int(np.floor(np.log10(span))), 0)  # Three digits of the span.
    for k, quantiles in ranges.items():
        start, mark, end = ((quantiles - least) / span).tolist()
        rounded = quantiles.round(decimals) + 0  # Adding 0 turns -0 into 0.
        low, middle, high = (number(each, digits=12) for each in rounded)
        found[k] = Trait(middle, f"{low} to {high}", start, end, mark)
    return found


def _commonest(codes: Array, levels: Array) -> Trait:
    """Return a class's commonest level, with its share of the cells that are not missing."""
    counts = np.bincount(codes[codes >= 0])
    if not len(counts):
        return Trait()
    share = float(counts.max() / counts.sum())
    return Trait(plain(levels[counts.argmax()], 20), f"{share:.0%}", 0.0, share)


def _telling_words(counts: Array, words: Array, own: Array) -> Trait:
    """Return the words with the largest terms in this class's divergence from the others."""
    own_counts = own.astype(np.float64) @ counts
    own_shares = _smoothed_shares(own_counts)
    other_shares = _smoothed_shares((~own).astype(np.float64) @ counts)
    terms = own_shares * np.log(own_shares / other_shares)  # Of Kullback and Leibler's sum.
    terms[own_counts <= 1] = 0  # A word that the class used once is not typical of it.
    best = np.argsort(-terms, kind="stable")[:_MOST_WORDS]
    best = best[terms[best] > 0]
    return Trait(words=tuple(plain(word, 20) for word in words[best]))


def _smoothed_shares(counts: Array) -> Array:
    """Return shares under Jeffreys's prior, so that none is 0."""
    return (counts + 0.5) / (counts + 0.5).sum()
