"""Trees, walked a level at a time. ONNX's own tree operators cannot stop a row at a node."""

import numpy as np
from onnx import TensorProto

from posteriori.export.graph import Value
from posteriori.export.spans import Rows
from posteriori.kernels.binning import GAP
from posteriori.model.blocks.binning import Binning, NumberBins
from posteriori.model.blocks.trees import TreesBlock
from posteriori.statistics.forest import Forest

_WITHHELD = -1  # In place of the bin of a cell that must be no evidence.
_SEARCH_STRIDES = (32, 16, 8, 4, 2, 1)  # Of a binary search among a feature's 64 bins.


def trees_scores(rows: Rows, block: TreesBlock) -> Value:
    """Return (classes, rows) scores, as `find_cells` and `add_cells` give them."""
    n_classes = block.table.shape[1]
    rows.span.reserve(block.forest.n_trees * n_classes)
    cells = _cells(rows, bins_of(rows, block.binning), block.forest)
    by_tree = rows.span.graph.value(block.table).take(cells)  # (trees, rows, classes)
    return by_tree.sum(keep=False).T


def _cells(rows: Rows, bins: Value, forest: Forest) -> Value:
    """Return (trees, rows): the node at which each row stops."""
    graph = rows.span.graph
    # The right child comes just after the left one. A set of bins has one bit for each.
    left_children = graph.value(forest.nodes[:, 0])
    features = graph.value(forest.nodes[:, 1])
    onward_sets = graph.value(forest.nodes[:, 2].astype(np.uint64))
    right_sets = graph.value(forest.nodes[:, 3].astype(np.uint64))

    roots = np.arange(forest.n_trees)[:, None]
    nodes = rows.span.zeros(1).as_int().apply("Add", roots)
    all_nodes = np.arange(len(forest.parents))
    depth = len(forest.paths(all_nodes)) - 1
    for _ in range(depth):
        bin_at_node = bins.apply("GatherElements", features.take(nodes))
        bit = bin_at_node.at_least(0).apply("Cast", to=TensorProto.UINT64)
        children = left_children.take(nodes).apply("Add", _bit_of(right_sets.take(nodes), bit))
        goes_on = (_bit_of(onward_sets.take(nodes), bit) > 0) & (bin_at_node > _WITHHELD)
        nodes = goes_on.where(children, nodes)
    return nodes


def _bit_of(sets: Value, bit: Value) -> Value:
    """Return 1 where a set has this bit, and otherwise 0."""
    shifted = sets.apply("BitShift", bit, direction="RIGHT")
    return shifted.apply("BitwiseAnd", np.uint64(1)).as_int()


def bins_of(rows: Rows, binning: Binning) -> Value:
    """Return (features, rows) bins, as `bin_rows` gives them. A withheld cell is -1."""
    parts = []
    if binning.n_numeric:
        parts.append(_number_bins(rows, binning.numbers))
    if binning.categories:
        parts.append(_category_bins(rows, binning))
    return rows.span.graph.concatenate(parts)


def _category_bins(rows: Rows, binning: Binning) -> Value:
    """Return the bins of the categorical features, from their lookup tables laid end to end."""
    lookups = binning.lookups(rows.levels)
    starts = np.cumsum([0] + [len(lookup) for lookup in lookups[:-1]])
    codes = rows.codes.take(binning.categorical).as_int().at_least(0)
    positions = codes.apply("Add", starts[:, None])
    return rows.span.graph.value(np.concatenate(lookups)).take(positions)


def _number_bins(rows: Rows, bins: NumberBins) -> Value:
    """Return the bins of the numeric features, by binary search among their edges."""
    values = rows.numbers.take(bins.columns) * bins.signs[:, None]
    if bins.slopes.any():  # Some features are differences of two columns.
        values = values + rows.numbers.take(bins.partners) * bins.slopes[:, None]

    # A value's bin is the number of edges below it.
    edges = rows.span.graph.value(bins.edges)
    found = rows.span.zeros(len(bins.columns)).as_int()
    for stride in _SEARCH_STRIDES:
        edge = edges.apply("GatherElements", found.apply("Add", stride - 1), axis=1)
        found = (values > edge).where(found.apply("Add", stride), found)

    found = values.is_nan().where(GAP, found)
    if rows.withheld is not None:
        is_withheld = rows.withheld.take(bins.columns) | rows.withheld.take(bins.partners)
        found = is_withheld.where(_WITHHELD, found)
    return found
