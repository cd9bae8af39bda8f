"""Which covariances and regularisations tuning tries for a mixture of a given size."""

from itertools import product

from posteriori.densities.mixture import GAUSSIAN, POOLED, Regularisation
from posteriori.statistics.moments import Structure

MAX_NARROW_COLUMNS = 64  # A table with more is wide.
# The most cells in one view's matrices, which bounds its time and its size on disk.
MAX_WIDE_CELLS = 2**18
_MAX_NARROW_CELLS = 2**20  # Few columns afford more, since many clusters pay there.
_MAX_SHARED_CELLS = 2**22  # One matrix serves all classes, so it may be larger still.

POOLING = 2.0  # Pseudo-rows of the pooled covariance, so that a cluster of one row has a shape.
HEAVY_TAILS = 4.0  # Degrees of freedom: the fewest for which a variance is still well estimated.

# A ridge is a multiple of the within-class variances. The most smoothing comes first, so that it
# wins where nothing can be held out.
_NEGLIGIBLE_RIDGE = 1e-6
_CLUSTER_RIDGES = (0.6, 0.06, 0.003)
_RIDGES = (*_CLUSTER_RIDGES, _NEGLIGIBLE_RIDGE)
_WIDE_RIDGES = (6.0, *_RIDGES)
_DIAGONAL_RIDGE = 0.02


def _grid(
    pooling: float, ridges: tuple[float, ...], diagonal: bool = False
) -> list[Regularisation]:
    """Return a regularisation for each ridge, with heavy tails and with Gaussian ones."""
    pairs = product(ridges, (HEAVY_TAILS, GAUSSIAN))
    return [Regularisation(pooling, ridge, dof, diagonal) for ridge, dof in pairs]


_FULL = _grid(POOLING, _RIDGES)
_SHARED = _grid(POOLED, _RIDGES)
# Gaussian tails make the score linear in the row, which spares a product with the whole matrix.
_WIDE_SHARED = [Regularisation(POOLED, ridge, GAUSSIAN) for ridge in _WIDE_RIDGES]
_DIAGONAL = _grid(POOLING, (_DIAGONAL_RIDGE,), diagonal=True)
_SHARED_DIAGONAL = _grid(POOLED, (_DIAGONAL_RIDGE,), diagonal=True)
# A small cluster's Gaussian tails would rule its class out on the strength of a few rows.
_CLUSTERS = [Regularisation(POOLING, ridge, HEAVY_TAILS) for ridge in _CLUSTER_RIDGES]

ROBUST_QDA = Regularisation(POOLING, 0.06, HEAVY_TAILS)
# Near enough the textbook models, and three that tolerate outliers. A model always keeps their
# statistics, since later rows may show them to be better than anything chosen on the first few.
STANDBYS = (
    Regularisation(POOLED, _NEGLIGIBLE_RIDGE, GAUSSIAN),  # LDA
    Regularisation(POOLING, _NEGLIGIBLE_RIDGE, GAUSSIAN),  # QDA
    Regularisation(POOLING, _DIAGONAL_RIDGE, GAUSSIAN, diagonal=True),  # Naive Bayes
    Regularisation(POOLED, 0.003, HEAVY_TAILS),  # LDA with heavy tails
    Regularisation(POOLING, 0.003, HEAVY_TAILS),  # QDA with heavy tails
    ROBUST_QDA,
)


def grids_to_try(
    covariance: str, is_coarsest: bool, n_components: int, n_rows: int, width: int
) -> dict[Structure, list[Regularisation]]:
    """Return the regularisations to try on each structure of statistics, if any are affordable.

    `covariance` is the classifier's parameter, and `n_components` counts those of all classes.
    """
    if covariance != "auto":
        return _requested_grid(Structure(covariance), is_coarsest, n_components, width)

    max_cells = _MAX_NARROW_CELLS if width <= MAX_NARROW_COLUMNS else MAX_WIDE_CELLS
    affords_full = n_components * width**2 <= max_cells
    if not is_coarsest:  # Finer mixtures pay only with full covariances.
        return {Structure.FULL: _CLUSTERS} if affords_full else {}

    diagonal = _DIAGONAL + _SHARED_DIAGONAL
    if affords_full:  # Full statistics give the shared and diagonal forms too.
        return {Structure.FULL: _FULL + _SHARED + diagonal}
    max_rank = min(n_rows, width)
    if max_rank * width <= _MAX_SHARED_CELLS:
        return {Structure.SHARED: _WIDE_SHARED, Structure.DIAGONAL: diagonal}
    return {Structure.DIAGONAL: diagonal}


def _requested_grid(
    structure: Structure, is_coarsest: bool, n_components: int, width: int
) -> dict[Structure, list[Regularisation]]:
    """Return the grid of the structure that the user chose, unless a finer step is too large."""
    if structure is Structure.FULL:
        grid = _FULL if is_coarsest else _CLUSTERS
        n_cells = n_components * width**2
    elif structure is Structure.SHARED:
        grid = _SHARED
        n_cells = width**2
    else:
        grid = _DIAGONAL
        n_cells = n_components * width
    if is_coarsest or n_cells <= _MAX_NARROW_CELLS:
        return {structure: grid}
    return {}
