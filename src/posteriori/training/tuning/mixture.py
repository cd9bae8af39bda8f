"""Searching for views of the numeric columns: on their own scale or asinh, from coarse to fine."""

from dataclasses import replace
from functools import partial
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from posteriori.densities.mixture import GAUSSIAN, POOLED, Regularisation
from posteriori.densities.transform import Transform, varying
from posteriori.kernels.compiler import Array, as_rows
from posteriori.kernels.threads import in_parallel
from posteriori.model.blocks.continuous import no_moments
from posteriori.model.blocks.mixture import MixtureBlock
from posteriori.model.specification import Search
from posteriori.statistics.clusters import ROWS_PER_CENTRE, centres_by_class
from posteriori.statistics.moments import Structure
from posteriori.training.tuning.folds import Folds
from posteriori.training.tuning.proposal import Candidate, Density, Proposal
from posteriori.training.tuning.stacking import wanted_gain, weigh
from posteriori.training.tuning.trials import HeldOutMixture, Trial, best, densest

LADDER = (1, 4, 16, 64)  # The most components a class, from coarse to fine.
_FINER_GAIN = 0.005  # The share of the loss that a step must save for the next to be tried.
_FINEST_DENSITY = 16  # Finer ones would make typicality slow, for little gain.
_FEWEST_ROWS_TO_DROP_CORRELATIONS = 30  # With fewer, the density keeps them for later rows.
_FEWEST_MOVED = 10  # Rows off a column's commonest value, for its variance to mean anything.
_FEWEST_CELLS_FOR_THREADS = 2**13  # Less work is done sooner than a thread starts.
# The most cells in one view's matrices, which bounds its time and its size on disk.
MOST_CELLS = 2**18
NARROW = 64  # Columns.
_MOST_NARROW_CELLS = 2**20  # Few columns afford more, since many clusters pay there.
_MOST_SHARED_CELLS = 2**22  # One matrix serves all classes, so it may be larger still.

POOLING = 2.0  # Pseudo-rows of the pooled covariance, so that a cluster of one row has a shape.
HEAVY_TAILS = 4.0  # Degrees of freedom: the fewest for which a variance is still well estimated.


def _grid(pooling: float, *ridges: float, diagonal: bool = False) -> list[Regularisation]:
    """The most smoothing comes first, so it wins where nothing can be held out."""
    pairs = product(ridges, (HEAVY_TAILS, GAUSSIAN))
    return [Regularisation(pooling, ridge, dof, diagonal) for ridge, dof in pairs]


_FULL = _grid(POOLING, 0.6, 0.06, 0.003, 1e-6)
_SHARED = _grid(POOLED, 0.6, 0.06, 0.003, 1e-6)
# Gaussian tails make the score linear in the row, which spares a product with the whole matrix.
_WIDE_SHARED = [Regularisation(POOLED, ridge, GAUSSIAN) for ridge in (6.0, 0.6, 0.06, 0.003, 1e-6)]
_DIAGONAL = _grid(POOLING, 0.02, diagonal=True)
_SHARED_DIAGONAL = _grid(POOLED, 0.02, diagonal=True)
# A small cluster's Gaussian tails would rule its class out on the strength of a few rows.
_CLUSTERS = [Regularisation(POOLING, ridge, HEAVY_TAILS) for ridge in (0.6, 0.06, 0.003)]

_ROBUST_QDA = Regularisation(POOLING, 0.06, HEAVY_TAILS)
# Near enough the textbook models, and three that tolerate outliers. A model always keeps their
# statistics, since later rows may show them to be better than anything chosen on the first few.
_STANDBYS = (
    Regularisation(POOLED, 1e-6, GAUSSIAN),  # LDA
    Regularisation(POOLING, 1e-6, GAUSSIAN),  # QDA
    Regularisation(POOLING, 0.02, GAUSSIAN, diagonal=True),  # Naive Bayes
    Regularisation(POOLED, 0.003, HEAVY_TAILS),
    Regularisation(POOLING, 0.003, HEAVY_TAILS),
    _ROBUST_QDA,
)


class _Scale(NamedTuple):
    transform: Transform
    rows: Array
    log_slopes: Array  # (columns,): what it adds to the held-out rows' log density.


def search(folds: Folds, specification: Search, earlier: list[Proposal]) -> list[Proposal]:
    """Propose the best classifier at each scale and number of components, and the best density."""
    if not folds.n_numeric:
        return []
    numbers = as_rows(folds.batch.numeric)
    scales = [_scale(folds, numbers, transform) for transform in Transform.both(numbers)]
    coarsest, *finer = _ladder(folds, specification)

    def step(columns: Array, most: int, tried: list[_Scale] = scales) -> list[list[Trial]]:
        """Return the trials on each scale, with up to `most` components a class."""
        run = partial(_trials, folds, specification, columns, most, most == coarsest)
        is_light = numbers.size < _FEWEST_CELLS_FOR_THREADS
        return [trials for trials in in_parallel(run, tried, light=is_light) if trials]

    # A density needs every column. A classifier is better off without noise.
    every = np.arange(folds.n_numeric)
    is_safe = _are_safe(folds, specification)
    is_harmless = ~varying(numbers) | specification.is_plain
    telling = np.flatnonzero(is_safe & (folds.informative[every] | is_harmless))
    is_screened = len(telling) < len(every)
    whole = step(every, coarsest)
    on_telling = step(telling, coarsest) if is_screened and len(telling) else []
    # The screen may miss weak columns, so all the safe ones get a chance too.
    if is_safe.all():
        on_safe = whole
    else:
        on_safe = step(every[is_safe], coarsest) if len(telling) < is_safe.sum() else []
    rivals = list(map(best, on_telling + on_safe))

    loss = None
    for most in finer if len(telling) else ():
        if not (found := step(telling, most)):
            break
        before = loss or weigh(folds, [*earlier, _proposal(rivals)]).loss
        on_telling += found
        rivals += map(best, found)
        loss = weigh(folds, [*earlier, _proposal(rivals)]).loss
        # One step may not be enough for a tangled shape to show beside the other views.
        is_promising = most == finer[0] and _components(best(rivals)) == most
        # The next step costs four times as much, and seldom gains twice as much.
        enough = max(_FINER_GAIN, wanted_gain(folds, 4 * rivals[-1].cost) / 2)
        if loss > (1 - enough) * before and not is_promising:
            break

    finest = max(_FINEST_DENSITY, coarsest)
    densities = [each for trials in on_telling for each in trials if _components(each) <= finest]
    if is_screened:  # The shape that suits the telling columns is tried on all of them.
        shape = densest(densities).mixture.blank if densities else None
        densities = []
        if shape and shape.max_components > coarsest:
            whole += step(every, shape.max_components, [scales[shape.transform.asinh]])
    density = densest([each for trials in whole for each in trials] + densities)

    standbys = [each for each in whole[0] if each.regularisation in _STANDBYS]
    if specification.is_plain:
        standbys = []
    if len(folds.rows) < _FEWEST_ROWS_TO_DROP_CORRELATIONS:
        density = next((each for each in standbys if each.regularisation == _ROBUST_QDA), density)
    return [_proposal(rivals, density, standbys)]


def _components(trial: Trial) -> int:
    return trial.mixture.blank.max_components


def _scale(folds: Folds, numbers: Array, transform: Transform) -> _Scale:
    log_slopes = np.nan_to_num(transform.log_slopes(numbers[folds.rows]), copy=False)
    rows = np.ascontiguousarray(transform(numbers))
    return _Scale(transform, rows, folds.held_weights @ log_slopes * varying(numbers))


def _are_safe(folds: Folds, specification: Search) -> Array:
    """Return the mask of the numeric columns that have enough cells for a Gaussian classifier.

    Those of only one class do not. Nor do those, such as rare flags, that few rows move off one
    value: the next such row would be dozens of standard deviations out, and too few are held out to
    show the harm. The histograms and trees still use those.
    """
    lacking = folds.lacking[:, : folds.n_numeric]
    is_comparable = ~lacking.any(axis=0) | ((~lacking).sum(axis=0) > 1)
    if specification.is_plain:
        return is_comparable
    bins = folds.binned.bins[:, : folds.n_numeric]
    commonest = np.partition(bins, len(bins) // 2, axis=0)[len(bins) // 2]  # If over half have it.
    n_moved = (bins != commonest).sum(axis=0)
    is_rare = (n_moved > 0) & (n_moved < min(_FEWEST_MOVED, len(bins) / 20))
    return is_comparable & ~is_rare


def _ladder(folds: Folds, specification: Search) -> list[int]:
    """Return the steps for which the largest class has rows enough to differ from the last."""
    if isinstance(specification.components, int):
        return [specification.components]
    most = np.bincount(folds.labels).max() // ROWS_PER_CENTRE
    return [
        1,
        *(step for below, step in pairwise(LADDER) if most > 1.5 * below),
    ]


def _shapes(
    covariance: str, is_coarsest: bool, count: int, n_rows: int, width: int
) -> dict[Structure, list[Regularisation]]:
    """Return what to try with `count` components. Finer ones need full covariances to pay."""
    full = _FULL if is_coarsest else _CLUSTERS
    if covariance != "auto":
        asked = Structure(covariance)
        cells = {Structure.FULL: count * width, Structure.SHARED: width}.get(asked, count) * width
        grid = {Structure.FULL: full, Structure.SHARED: _SHARED}.get(asked, _DIAGONAL)
        return {asked: grid} if is_coarsest or cells <= _MOST_NARROW_CELLS else {}
    diagonal = _DIAGONAL + _SHARED_DIAGONAL
    if count * width**2 <= (_MOST_NARROW_CELLS if width <= NARROW else MOST_CELLS):
        return {Structure.FULL: full + _SHARED + diagonal if is_coarsest else full}
    if not is_coarsest:
        return {}
    if min(n_rows, width) * width > _MOST_SHARED_CELLS:
        return {Structure.DIAGONAL: diagonal}
    return {Structure.SHARED: _WIDE_SHARED, Structure.DIAGONAL: diagonal}


def _trials(
    folds: Folds, specification: Search, columns: Array, most: int, is_coarsest: bool, scale: _Scale
) -> list[Trial]:
    n_rows, width = scale.rows.shape
    count = np.minimum(np.bincount(folds.labels) // ROWS_PER_CENTRE, most).clip(1).sum()
    shapes = _shapes(specification.covariance, is_coarsest, count, n_rows, len(columns))
    if not shapes:
        return []
    rows = scale.rows if len(columns) == width else scale.rows.take(columns, axis=1)
    centres, owners = centres_by_class(
        rows, folds.labels, folds.n_classes, most, specification.random_state
    )
    trials = []
    for structure, grid in shapes.items():
        blank = MixtureBlock(
            weights=np.empty(0),
            regularisations=tuple(grid),
            width=width,
            columns=columns,
            transform=scale.transform.select(columns),
            max_components=most,
            centres=centres,
            owners=owners,
            moments=no_moments(structure),
        )
        mixture = HeldOutMixture(folds, blank, rows, folds.weights, scale.log_slopes[columns].sum())
        trials += mixture.trials(needed=_STANDBYS if blank.is_coarsest else ())
    return trials


def _proposal(
    rivals: list[Trial], density: Trial | None = None, standbys: list[Trial] | None = None
) -> Proposal:
    """Trials of the same statistics become the terms of one view, with the density's first."""
    kept = [density, *(standbys or ())] if density else []
    terms: dict[HeldOutMixture, list[Trial]] = {}
    for trial in dict.fromkeys([*kept[:1], *rivals, *kept[1:]]):
        terms.setdefault(trial.mixture, []).append(trial)
    views = {
        mixture: replace(
            mixture.blank,
            weights=np.array([trial.temperature for trial in trials]),
            regularisations=tuple(trial.regularisation for trial in trials),
        )
        for mixture, trials in terms.items()
    }

    def candidate(trial: Trial) -> Candidate:
        term = terms[trial.mixture].index(trial)
        return Candidate(views[trial.mixture], [trial.scores], trial.cost, (term,))

    proposal = Proposal(list(map(candidate, rivals)), standbys=tuple(map(candidate, kept)))
    if not density:
        return proposal
    mixture, fit = density.mixture, density.mixture.fits[0]
    pieces = mixture.distances(density.regularisation)
    surprises = mixture.folds.join([fit.z_scores(each.squared, each.dims) for each in pieces])
    return replace(proposal, density=Density(views[mixture], surprises))
