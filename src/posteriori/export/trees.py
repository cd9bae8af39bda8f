"""Trees, walked a level at a time. ONNX's own tree operators cannot stop a row at a node."""

import numpy as np
from onnx import TensorProto

from posteriori.export.graph import Value
from posteriori.export.spans import Rows
from posteriori.kernels.binning import GAP
from posteriori.model.blocks.binning import Binning
from posteriori.model.blocks.trees import TreesBlock


def trees_scores(rows: Rows, block: TreesBlock) -> Value:
    graph, forest = rows.span.graph, block.forest
    rows.span.reserve(forest.n_trees * block.table.shape[1])
    bins = bins_of(rows, block.binning)
    children, columns = map(graph.value, forest.nodes[:, :2].T)
    onward, right = map(graph.value, forest.nodes[:, 2:].T.astype(np.uint64))
    nodes = rows.span.zeros(1).as_int().apply("Add", np.arange(forest.n_trees)[:, None])

    def has(sets: Value, found: Value) -> Value:
        shifted = sets.take(nodes).apply("BitShift", found, direction="RIGHT")
        return shifted.apply("BitwiseAnd", np.uint64(1)).as_int()

    for _ in forest.paths(np.arange(len(forest.parents)))[1:]:
        given = bins.apply("GatherElements", columns.take(nodes))
        found = given.apply("Max", 0).apply("Cast", to=TensorProto.UINT64)
        child = children.take(nodes).apply("Add", has(right, found))
        nodes = (has(onward, found) > 0).apply("And", given > -1).where(child, nodes)
    return graph.value(block.table).take(nodes).sum(keep=False).apply("Transpose")


def bins_of(rows: Rows, binning: Binning) -> Value:
    """(columns, rows), as `bin_rows`. A withheld cell is -1."""
    graph, parts = rows.span.graph, []
    if len(binning.numeric):
        cells = rows.numbers.take(binning.numeric) * binning.signs[:, None]
        edges, found = graph.value(binning.edges), rows.span.zeros(len(binning.numeric)).as_int()
        for half in (32, 16, 8, 4, 2, 1):
            edge = edges.apply("GatherElements", found.apply("Add", half - 1), axis=1)
            found = (cells > edge).where(found.apply("Add", half), found)
        found = cells.apply("IsNaN").where(GAP, found)
        if rows.withheld:
            found = rows.withheld.take(binning.numeric).where(-1, found)
        parts.append(found)
    if lookups := binning.lookups(rows.levels):
        starts = np.cumsum([0, *map(len, lookups[:-1])])
        codes = rows.codes.take(binning.categorical).as_int().apply("Max", 0)
        parts.append(graph("Gather", np.concatenate(lookups), codes.apply("Add", starts[:, None])))
    return graph("Concat", *parts, axis=0)
