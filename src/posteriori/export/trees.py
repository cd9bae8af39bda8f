"""Trees, walked a level at a time. ONNX's own tree operators cannot stop a row at a node."""

import numpy as np
from onnx import TensorProto

from posteriori.export.graph import Value
from posteriori.export.spans import Rows
from posteriori.kernels.binning import GAP
from posteriori.model.blocks.binning import Binning, NumberBins
from posteriori.model.blocks.trees import TreesBlock


def trees_scores(rows: Rows, block: TreesBlock) -> Value:
    """Return (classes, rows) scores, as `find_cells` and `add_cells` give them."""
    graph = rows.span.graph
    forest = block.forest
    rows.span.reserve(forest.n_trees * block.table.shape[1])
    bins = bins_of(rows, block.binning)
    children, features = map(graph.value, forest.nodes[:, :2].T)
    onward_sets, right_sets = map(graph.value, forest.nodes[:, 2:].T.astype(np.uint64))

    def has(sets: Value, nodes: Value, found: Value) -> Value:
        """Return 1 where a node's set of bins has the bin that was found, and otherwise 0."""
        shifted = sets.take(nodes).apply("BitShift", found, direction="RIGHT")
        return shifted.apply("BitwiseAnd", np.uint64(1)).as_int()

    nodes = rows.span.zeros(1).as_int().apply("Add", np.arange(forest.n_trees)[:, None])
    depth = len(forest.paths(np.arange(len(forest.parents)))) - 1
    for _ in range(depth):
        given = bins.apply("GatherElements", features.take(nodes))
        found = given.apply("Max", 0).apply("Cast", to=TensorProto.UINT64)
        child = children.take(nodes).apply("Add", has(right_sets, nodes, found))
        goes_on = (has(onward_sets, nodes, found) > 0).apply("And", given > -1)
        nodes = goes_on.where(child, nodes)
    return graph.value(block.table).take(nodes).sum(keep=False).apply("Transpose")


def bins_of(rows: Rows, binning: Binning) -> Value:
    """Return (features, rows) bins, as `bin_rows` gives them. A withheld cell is -1."""
    parts = []
    if binning.n_numeric:
        parts.append(_number_bins(rows, binning.numbers))
    if binning.categories:
        lookups = binning.lookups(rows.levels)
        starts = np.cumsum([0, *map(len, lookups[:-1])])
        codes = rows.codes.take(binning.categorical).as_int().apply("Max", 0)
        places = codes.apply("Add", starts[:, None])
        parts.append(rows.span.graph("Gather", np.concatenate(lookups), places))
    return rows.span.graph("Concat", *parts, axis=0)


def _number_bins(rows: Rows, bins: NumberBins) -> Value:
    """Return the bins of the numeric features, by binary search among their edges."""
    values = rows.numbers.take(bins.columns) * bins.signs[:, None]
    if bins.slopes.any():
        values = values + rows.numbers.take(bins.partners) * bins.slopes[:, None]
    edges = rows.span.graph.value(bins.edges)
    found = rows.span.zeros(len(bins.columns)).as_int()
    for half in (32, 16, 8, 4, 2, 1):
        edge = edges.apply("GatherElements", found.apply("Add", half - 1), axis=1)
        found = (values > edge).where(found.apply("Add", half), found)
    found = values.apply("IsNaN").where(GAP, found)
    if rows.withheld:
        is_withheld = rows.withheld.take(bins.columns).apply(
            "Or", rows.withheld.take(bins.partners)
        )
        found = is_withheld.where(-1, found)
    return found
