"""The stored form of a sample of rows, which only a model that keeps its rows has."""

import numpy as np

from posteriori.model.sample import Sample
from posteriori.model.state import State, Stored, require
from posteriori.tables.batch import Array, Bag, Batch, Categories, Labels
from posteriori.tables.joining import compact


def sample_state(sample: Sample) -> Stored:
    """Return what is stored of a sample. Stored floats are finite, so gaps have a mask."""
    rows = compact(sample.labelled())
    numbers = np.asarray(rows.numeric, np.float64)
    codes, levels = rows.categorical
    return {
        "classes": sample.classes,
        "totals": sample.totals,
        "sizes": sample.sizes,
        "positions": sample.positions,
        "keys": sample.keys,
        "labels": sample.labels,
        "weights": rows.weights,
        "groups": rows.groups,
        "numbers": np.nan_to_num(numbers),
        "missing": np.isnan(numbers).astype(np.int8),
        "codes": codes,
        "columns": [{"levels": each} for each in levels],
        "texts": [_bag_state(bag) for bag in rows.text],
    }


def _bag_state(bag: Bag) -> Stored:
    """Return a text column's words, and the three arrays of its CSR matrix of counts."""
    return {
        "levels": bag.words,
        "ends": bag.counts.indptr,
        "words": bag.counts.indices,
        "counts": bag.counts.data.astype(np.float64),
    }


def restore_sample(state: State) -> Sample:
    classes = state.levels("classes", "classes")
    return Sample(
        rows=_restore_rows(state, classes),
        positions=state.integers("positions", "rows"),
        keys=state.floats("keys", "rows", least=0),
        classes=classes,
        sizes=state.integers("sizes", "classes"),
        totals=state.floats("totals", "classes", least=0),
    )


def _restore_rows(state: State, classes: Array) -> Batch:
    # The labels come first, as they fix the length "rows" for all that follows.
    labels = Labels(state.integers("labels", "rows", below=len(classes)), classes)
    is_missing = state.integers("missing", "rows", "numeric", below=2)
    numbers = np.where(is_missing, np.nan, state.floats("numbers", "rows", "numeric"))

    codes = state.integers("codes", "rows", "categorical", least=-1)
    levels = [column.array("levels", "levels") for column in state.parts("columns", "categorical")]
    require((codes < [len(each) for each in levels]).all(), "codes")

    return Batch(
        numeric=numbers,
        categorical=Categories(codes, tuple(levels)),
        text=tuple(_restore_bag(text) for text in state.parts("texts", "text")),
        labels=labels,
        weights=state.floats("weights", "rows", least=0) if "weights" in state else None,
        groups=state.integers("groups", "rows", least=-(2**63)) if "groups" in state else None,
    )


def _restore_bag(state: State) -> Bag:
    from scipy.sparse import csr_array

    n_rows = state.lengths["rows"]
    words = state.array("levels", "levels")
    values = state.floats("counts", "cells", least=0)
    columns = state.integers("words", "cells")
    row_ends = state.integers("ends", n_rows + 1)
    counts = csr_array((values, columns, row_ends), shape=(n_rows, len(words)))
    counts.check_format()
    return Bag(counts, words)
