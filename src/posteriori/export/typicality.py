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

# Above this, 1 - exp(x) would lose half its digits, and -x is at least as close. ONNX has no expm1.
_NEARLY_ZERO = -1e-8


def mixture_surprise(rows: Rows, block: MixtureBlock) -> Value:
    """Return (classes, rows) as `MixtureBlock.surprise` does."""
    squared, _, dims = distances(rows.span, scaled_cells(rows, block), block.gaussians)
    least = least_by_class(rows.span, squared, block)
    # By Wilson and Hilferty, the cube root of chi-square over its degrees of freedom d is nearly
    # normal, with variance 2 / 9d and mean 1 less that.
    variance = (2 / 9) / dims
    cube_root = (least / dims).apply("Pow", 1 / 3)
    z = (cube_root - 1.0 + variance) / variance.sqrt()
    return (dims > 0.0).where(z, -np.inf)


def least_by_class(span: Span, squared: Value, block: MixtureBlock) -> Value:
    """Return (classes, rows): the distance to each class's nearest component that has rows."""
    has_rows = span.graph.value(block.moments.sizes[:, None] > 0)
    squared = has_rows.where(squared, FARTHEST)
    # `by_class` pads with -inf, which only a maximum ignores.
    return by_class(span, squared * -1.0, block.components.ends, Value.max) * -1.0


def categorical_surprise(rows: Rows, block: CategoricalBlock) -> Value:
    """Return (classes, rows) as `CategoricalBlock.surprise` does."""
    excess_tables, variance_tables = block.surprise_tables()
    excess = level_sums(rows, block, *excess_tables)
    variance = level_sums(rows, block, *variance_tables)
    return (variance > MIN_SURPRISE_VARIANCE).where(excess / variance.sqrt(), -np.inf)


def gaussian_p_values(rows: Rows, block: GaussianBlock) -> Value:
    """Return (classes, rows) as `GaussianBlock.class_typicality` does."""
    cells = modelled(rows.numbers, block.gaussians)
    if isinstance(block.null, Hotelling):
        p_values = _hotelling(rows.span, cells, block.null)
    else:
        p_values = _student(rows.span, cells, block.null)

    # A row gets 0 if it departs from a constant column, or from one that the others imply.
    columns, constants, tolerances = block.constants
    if len(columns):
        departures = rows.numbers.take(columns) - constants[:, None]
        p_values = _any_exceeds(departures, tolerances).where(0.0, p_values)
    if redundancy := block.repairs.redundancy:
        p_values = _is_broken(rows.numbers, redundancy).where(0.0, p_values)
    return p_values


def null_p_values(span: Span, surprises: Value, nulls: ClassNulls) -> Value:
    """Return (classes, rows) as `ClassNulls.p_values` does."""
    null = nulls.shape
    if null is None:
        return normal_tail(surprises)
    # The log p-value is linear between knots, and has the slope of the tail after the last.
    knots = null.surprises
    slopes = np.append(np.diff(null.log_shares) / np.diff(knots), -1 / null.tail)
    stretches, shifts = nulls.standardisers
    span.reserve(len(knots) * len(shifts))
    surprises = (surprises * stretches + shifts).at_least(knots[0])

    piece_ends = np.append(knots[1:], np.inf)
    pieces = (surprises > piece_ends[:, None, None]).as_float().sum(keep=False).as_int()
    start = span.graph.value(knots).take(pieces)
    log_at_start = span.graph.value(null.log_shares).take(pieces)
    slope = span.graph.value(slopes).take(pieces)
    return (log_at_start + (surprises - start) * slope).exp()


def joint_p_values(p_values: Sequence[Value], shares: Sequence[Value]) -> Value:
    """Return the p-value of the oddest of several tests, as `null.joint_p_values` does."""
    graph = p_values[0].graph
    by_test = graph.stack(p_values)
    share = graph.stack(shares)
    # Each test gives 1 - (1 - p) ^ (1 / its part of the shares), and the least of those counts.
    log_complements = (by_test * -1.0).log1p() * (share.sum() / share)
    counts = (share > 0.0) & (by_test < 1.0)
    largest = counts.where(log_complements, -np.inf).max().squeeze(0)
    return (largest > _NEARLY_ZERO).where(largest.abs(), 1.0 - largest.exp())


def _hotelling(span: Span, cells: Value, null: Hotelling) -> Value:
    """Return (classes, rows) as `Hotelling.p_values` does."""
    squared, _, dims = distances(span, cells, null.gaussians)
    # The beta distribution's shapes are tabulated for every number of observed cells.
    a_by_dims, b_by_dims = null.shapes(np.arange(null.gaussians.width + 1.0))
    n_observed = dims.take(0).as_int()
    a = span.graph.value(a_by_dims).take(n_observed, axis=1)
    b = span.graph.value(b_by_dims).take(n_observed, axis=1)
    tails = beta_tail(a, b, squared * null.weight, largest=np.minimum(a_by_dims, b_by_dims).max())
    is_judged: Value = (dims > 0.0) & (null.freedom > 0)
    return is_judged.where(tails.at_most(MOST_TYPICAL), 1.0)


def _student(span: Span, cells: Value, null: Student) -> Value:
    """Return (classes, rows) as `Student.p_values` does."""
    if not null.gaussians.means.size:
        return span.zeros(len(null.gaussians.means)) + 1.0
    dims = distances(span, cells, null.gaussians).dims

    # Each cell's term is nearly chi-square. These are (classes, columns, rows).
    scale, cell_means, cell_variances = null.cell_terms()
    residuals = cells - null.gaussians.means[..., None]
    terms = (residuals * residuals * null.weight[..., None]).log1p() * scale[..., None]
    terms = (terms > 0.0).where(terms, 0.0)  # A gap's NaN becomes 0.

    # Their sum is taken to follow the gamma distribution that has its mean and variance.
    observed = (~cells.is_nan()).as_float()
    means = observed.times(cell_means)
    rates = means / observed.times(cell_variances)
    shapes = (means > 0.0).where(means * rates, 0.0)
    largest_shape = (cell_means**2 * reciprocal(cell_variances)).sum(axis=1).max()
    tails = gamma_tail(shapes, terms.sum(axis=1, keep=False) * rates, largest_shape)
    p_values = (shapes > 0.0).where(tails.at_most(MOST_TYPICAL), 1.0)

    # The largest term has a test of its own, with Bonferroni's correction.
    largest_term = terms.max(axis=1).squeeze(1)
    wild_p_values = dims.at_least(1.0) / WILD_SHARE * chi_square_tail(largest_term)
    return p_values.at_most(wild_p_values)


def _is_broken(cells: Value, redundancy: Redundancy) -> Value:
    """Return (1, rows) as `Redundancy.is_broken` does."""
    inputs = cells.take(redundancy.inputs) - redundancy.centre[:, None]
    is_missing = inputs.is_nan()
    implied = is_missing.where(0.0, inputs).times(redundancy.slopes) + redundancy.levels[:, None]
    is_needed = (redundancy.slopes != 0).astype(np.float64)
    lacks_an_input = is_missing.as_float().times(is_needed) > 0.0
    departures = lacks_an_input.where(0.0, cells.take(redundancy.columns) - implied)
    return _any_exceeds(departures, redundancy.tolerances)


def _any_exceeds(departures: Value, tolerances: Array) -> Value:
    """Return (1, rows): whether any of a row's departures is larger than its column's tolerance."""
    exceeds: Value = departures.abs() > tolerances[:, None]
    return exceeds.as_float().sum() > 0.0
