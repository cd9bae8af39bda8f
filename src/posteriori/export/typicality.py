"""How typical each row is of each class, as (classes, rows) z-scores and p-values."""

from collections.abc import Sequence

import numpy as np

from posteriori.densities.discrete import MIN_SURPRISE_VARIANCE
from posteriori.densities.hotelling import MOST_TYPICAL, WILD_SHARE, Hotelling, Student
from posteriori.densities.null import ClassNulls
from posteriori.densities.redundancy import Redundancy
from posteriori.export.continuous import by_class, distances, modelled, scaled_cells
from posteriori.export.discrete import level_sums
from posteriori.export.graph import Value
from posteriori.export.spans import Rows, Span
from posteriori.export.tails import beta_tail, chi_square_tail, gamma_tail, normal_tail
from posteriori.kernels.warp import FARTHEST
from posteriori.model.blocks.categorical import CategoricalBlock
from posteriori.model.blocks.gaussian import GaussianBlock
from posteriori.model.blocks.mixture import MixtureBlock
from posteriori.statistics.scatter import reciprocal
from posteriori.tables.batch import Array


def mixture_surprise(rows: Rows, block: MixtureBlock) -> Value:
    """As `MixtureBlock.surprise`."""
    squared, _, dims = distances(rows.span, scaled_cells(rows, block), block.gaussians)
    least = least_by_class(rows.span, squared, block)
    variance = (2 / 9) / dims
    z = (_cube_root(least / dims) - 1.0 + variance) / variance.apply("Sqrt")
    return (dims > 0.0).where(z, -np.inf)


def least_by_class(span: Span, squared: Value, block: MixtureBlock) -> Value:
    """As the block's method of this name."""
    occupied = span.graph.value(block.moments.sizes[:, None] > 0).where(squared, FARTHEST)
    return by_class(span, occupied * -1.0, block.components.ends, Value.max) * -1.0


def categorical_surprise(rows: Rows, block: CategoricalBlock) -> Value:
    """As `CategoricalBlock.surprise`."""
    tables = block.surprise_tables()
    excess, variance = (level_sums(rows, block, *each) for each in tables)
    return (variance > MIN_SURPRISE_VARIANCE).where(excess / variance.apply("Sqrt"), -np.inf)


def gaussian_p_values(rows: Rows, block: GaussianBlock) -> Value:
    """As `GaussianBlock.class_typicality`."""
    null, cells = block.null, modelled(rows.numbers, block.gaussians)
    if isinstance(null, Hotelling):
        p_values = _hotelling(rows.span, cells, null)
    else:
        p_values = _student(rows.span, cells, null)
    columns, levels, tolerances = block.constants
    if len(columns):
        departures = rows.numbers.take(columns) - levels[:, None]
        p_values = _exceeds(departures, tolerances).where(0.0, p_values)
    if redundancy := block.repairs.redundancy:
        p_values = _is_broken(rows.numbers, redundancy).where(0.0, p_values)
    return p_values


def null_p_values(span: Span, surprises: Value, nulls: ClassNulls) -> Value:
    """As `ClassNulls.p_values`, whose logarithm is piecewise linear."""
    if (null := nulls.shape) is None:
        return normal_tail(surprises)
    stretches, shifts = nulls.standardisers
    knots, logs, graph = null.surprises, null.log_shares, span.graph
    slopes = np.append(np.diff(logs) / np.diff(knots), -1 / null.tail)
    span.reserve(len(knots) * len(shifts))
    surprises = (surprises * stretches + shifts).apply("Max", knots[0])
    passed = surprises > np.append(knots[1:], np.inf)[:, None, None]
    pieces = passed.as_float().sum(keep=False).as_int()
    knot, log, slope = (graph.value(each).take(pieces) for each in (knots, logs, slopes))
    return (log + (surprises - knot) * slope).apply("Exp")


def joint_p_values(p_values: Sequence[Value], shares: Sequence[Value]) -> Value:
    """As its namesake in `densities.null`."""
    alone, share = stacked(p_values), stacked(shares)
    logs = (alone * -1.0).log1p() * (share.sum() / share)
    least = (share > 0.0).apply("And", alone < 1.0).where(logs, -np.inf).max().apply("Squeeze", [0])
    return (least > -1e-8).where(least.apply("Abs"), 1.0 - least.apply("Exp"))  # There is no expm1.


def stacked(values: Sequence[Value]) -> Value:
    """Along a new first axis."""
    return values[0].graph("Concat", *(each.apply("Unsqueeze", [0]) for each in values), axis=0)


def _hotelling(span: Span, cells: Value, null: Hotelling) -> Value:
    squared, _, dims = distances(span, cells, null.gaussians)
    tables = null.shapes(np.arange(null.gaussians.width + 1.0))
    a, b = (span.graph.value(each).take(dims.take(0).as_int(), axis=1) for each in tables)
    tails = beta_tail(a, b, squared * null.weight, np.minimum(*tables).max())
    judged = (dims > 0.0).apply("And", null.freedom > 0)
    return judged.where(tails.apply("Min", MOST_TYPICAL), 1.0)


def _student(span: Span, cells: Value, null: Student) -> Value:
    if not null.gaussians.means.size:
        return span.zeros(len(null.gaussians.means)) + 1.0
    dims = distances(span, cells, null.gaussians).dims
    observed = cells.apply("IsNaN").apply("Not").as_float()
    scale, cell_means, cell_variances = null.cell_terms()
    means, variances = observed.times(cell_means), observed.times(cell_variances)
    residuals = cells - null.gaussians.means[..., None]
    terms = (residuals * residuals * null.weight[..., None]).log1p() * scale[..., None]
    terms = (terms > 0.0).where(terms, 0.0)
    totals, largest = terms.sum(axis=1, keep=False), terms.max(axis=1).apply("Squeeze", [1])
    judged, rates = means > 0.0, means / variances
    shapes = judged.where(means * rates, 0.0)
    most = (cell_means**2 * reciprocal(cell_variances)).sum(axis=1).max()
    tails = gamma_tail(shapes, totals * rates, most).apply("Min", MOST_TYPICAL)
    p_values = (shapes > 0.0).where(tails, 1.0)
    wild = dims.apply("Max", 1.0) / WILD_SHARE * chi_square_tail(largest)
    return p_values.apply("Min", wild)


def _is_broken(cells: Value, redundancy: Redundancy) -> Value:
    inputs = cells.take(redundancy.inputs) - redundancy.centre[:, None]
    missing = inputs.apply("IsNaN")
    implied = missing.where(0.0, inputs).times(redundancy.slopes) + redundancy.levels[:, None]
    unknown = missing.as_float().times((redundancy.slopes != 0) * 1.0) > 0.0
    departures = unknown.where(0.0, cells.take(redundancy.columns) - implied)
    return _exceeds(departures, redundancy.tolerances)


def _exceeds(departures: Value, tolerances: Array) -> Value:
    """Whether any of a row's does."""
    return (departures.apply("Abs") > tolerances[:, None]).as_float().sum() > 0.0


def _cube_root(values: Value) -> Value:
    return values.apply("Pow", 1 / 3)
