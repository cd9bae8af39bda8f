"""The stored form of a sample of rows, which only a model that keeps its rows has."""

import numpy as np

from posteriori.model.sample import Sample
from posteriori.model.state import State, Stored, require
from posteriori.tables.batch import Bag, Batch, Categories, Labels
from posteriori.tables.joining import compact


def sample_state(sample: Sample) -> Stored:
    rows = compact(sample.labelled())
    numbers, (codes, levels) = np.asarray(rows.numeric, np.float64), rows.categorical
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
        "texts": [
            {
                "levels": words,
                "ends": counts.indptr,
                "words": counts.indices,
                "counts": counts.data * 1.0,
            }
            for counts, words in rows.text
        ],
    }


def restore_sample(state: State) -> Sample:
    classes = state.levels("classes", "classes")
    labels = Labels(state.integers("labels", "rows", below=len(classes)), classes)
    missing = state.integers("missing", "rows", "numeric", below=2)
    codes = state.integers("codes", "rows", "categorical", least=-1)
    levels = tuple(each.array("levels", "levels") for each in state.parts("columns", "categorical"))
    require((codes < list(map(len, levels))).all(), "codes")
    rows = Batch(
        np.where(missing, np.nan, state.floats("numbers", "rows", "numeric")),
        Categories(codes, levels),
        tuple(map(_bag, state.parts("texts", "text"))),
        labels,
        state.floats("weights", "rows", least=0) if "weights" in state else None,
        groups=state.integers("groups", "rows", least=-(2**63)) if "groups" in state else None,
    )
    positions, keys = state.integers("positions", "rows"), state.floats("keys", "rows", least=0)
    totals = state.floats("totals", "classes", least=0)
    return Sample(rows, positions, keys, classes, state.integers("sizes", "classes"), totals)


def _bag(state: State) -> Bag:
    from scipy.sparse import csr_array

    words, n_rows = state.array("levels", "levels"), state.lengths["rows"]
    cells = state.floats("counts", "cells", least=0), state.integers("words", "cells")
    counts = csr_array((*cells, state.integers("ends", n_rows + 1)), (n_rows, len(words)))
    counts.check_format()
    return Bag(counts, words)
