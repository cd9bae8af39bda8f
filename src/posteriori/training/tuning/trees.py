"""Growing trees on the informative columns. Their out-of-bag scores need no folds."""

from dataclasses import replace

import numpy as np

from posteriori.kernels.compiler import Array, as_rows
from posteriori.model.blocks.binning import Binning
from posteriori.model.blocks.trees import TreesBlock
from posteriori.model.specification import Search
from posteriori.statistics.forest import N_TERMS, Forest, most_splits
from posteriori.training.tuning.differences import differences
from posteriori.training.tuning.folds import Folds
from posteriori.training.tuning.proposal import Candidate, Proposal

_MOST_CLASSES_A_CELL = 4  # With more, the trees are too small to part the classes.
_COST_OF_A_TREE = 200  # Walking one takes as long as about this many multiplications.


def search(folds: Folds, specification: Search, earlier: list[Proposal]) -> list[Proposal]:
    """Propose one forest, unless the model is to be plain or trees cannot part the classes."""
    n_classes = folds.n_classes
    if specification.is_plain or not 1 < n_classes <= _MOST_CLASSES_A_CELL * most_splits(n_classes):
        return []
    binning = features(folds)
    if not len(binning) or not len(folds.rows):
        return []
    rows = replace(folds.binned, bins=binning(folds.batch), n_ordered=binning.n_numeric)
    trees, terms = rows.grow(folds.rows, np.random.default_rng(specification.random_state))
    forest = Forest.joined([tree.forest for tree in trees])
    counts = np.zeros((len(forest.parents), n_classes))
    view = TreesBlock(np.ones(N_TERMS), binning, forest, counts, len(folds.batch))
    scores = [np.ascontiguousarray(term.T) for term in terms]
    return [Proposal([Candidate(view, scores, _COST_OF_A_TREE * len(trees))], optional=True)]


def features(folds: Folds) -> Binning:
    """Return the bins of the informative columns, and of the differences between close ones."""
    # Any value in a column that one class never shows would rule that class out.
    is_shared: Array = ~folds.lacking.any(axis=0)
    binning = folds.binning.select(folds.informative & is_shared)
    # A difference may tell the class although the screen found nothing in either column.
    columns = np.flatnonzero(is_shared[: folds.n_numeric])
    pairs = differences(as_rows(folds.batch.numeric), columns, folds.weights)
    return replace(binning, numbers=binning.numbers.joined(pairs))
