"""Splitting a Student-t mixture's log density among the columns."""

import numpy as np

from posteriori.densities.attribution import Marginal
from posteriori.densities.mixture import student
from posteriori.kernels.compiler import Array

_TINY = 1e-200  # Keeps a divisor above 0.


def mixture_cell_scores(
    marginal: Marginal, components: Array, log_shares: Array, dof: float, cells: Array
) -> Array:
    """Return (rows, columns) parts that add up to one mixture's log density, less its constant.

    The mixture is made of these `components` of the marginal, which have these `log_shares`. Each
    component's own split is averaged by its responsibility, which is its posterior given the row.
    """
    by_component = [marginal.squares(g, cells) for g in components.tolist()]
    squares = np.array([each for each, _ in by_component])  # (components, rows, columns)
    log_dets = np.array([each for _, each in by_component])  # (components, columns)
    distances = squares.sum(axis=2).clip(min=_TINY)
    dims = np.array([float(cells.shape[1])])
    offsets = log_shares[:, None] - 0.5 * log_dets.sum(axis=1, keepdims=True)

    # Taken as mixtures of one, with no offsets, the components give just their distance terms.
    each_alone = np.arange(1, len(components) + 1)
    distance_terms = student(distances, dims, dof, np.zeros_like(offsets), ends=each_alone)
    (log_density,) = student(distances, dims, dof, offsets, ends=[len(components)])

    # Student's tails discount the whole distance, and so every cell's part of it alike.
    scores = (distance_terms / distances)[..., None] * squares - 0.5 * log_dets[:, None]
    responsibilities = np.exp(distance_terms + offsets - log_density)
    responsibilities /= responsibilities.sum(axis=0)
    expected = np.einsum("cr,crj->rj", responsibilities, scores)

    # What remains is the price of picking a component. It falls to the cells that do the picking,
    # which are those whose scores differ most between the components.
    remainder = log_density - expected.sum(axis=1)
    ranges = np.ptp(scores, axis=0) + _TINY
    return expected + remainder[:, None] * (ranges / ranges.sum(axis=1, keepdims=True))
