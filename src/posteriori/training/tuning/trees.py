"""Growing trees on the informative columns. Their out-of-bag scores need no folds."""

import numpy as np

from posteriori.model.blocks.trees import TreesBlock
from posteriori.model.specification import Search
from posteriori.statistics.forest import N_TERMS, Forest, most_splits
from posteriori.training.tuning.folds import Folds
from posteriori.training.tuning.proposal import Candidate, Proposal

_MOST_CLASSES_A_CELL = 4  # With more, the trees are too small to part the classes.
_COST_OF_A_TREE = 200  # Walking one takes as long as about this many multiplications.


def search(folds: Folds, specification: Search, earlier: list[Proposal]) -> list[Proposal]:
    batch, n_classes = folds.batch, folds.n_classes
    if specification.is_plain or not 1 < n_classes <= _MOST_CLASSES_A_CELL * most_splits(n_classes):
        return []
    # Any value in a column that one class never shows would rule that class out.
    kept = folds.informative & ~folds.lacking.any(axis=0)
    binning, rows = folds.binning.select(kept), folds.binned.select(kept)
    if not kept.any() or not len(folds.rows):
        return []
    trees, terms = rows.grow(folds.rows, np.random.default_rng(specification.random_state))
    forest = Forest.joined([tree.forest for tree in trees])
    counts = np.zeros((len(forest.parents), n_classes))
    view = TreesBlock(np.ones(N_TERMS), binning, forest, counts, len(batch))
    scores = [np.ascontiguousarray(term.T) for term in terms]
    return [Proposal([Candidate(view, scores, _COST_OF_A_TREE * len(trees))], optional=True)]
