"""Searching for views of the numeric columns: on their own scale or asinh, from coarse to fine."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise, product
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


@dataclass(frozen=True)
class _Searcher:
    """Tries mixtures of some columns, on each of the two scales."""

    folds: Folds
    specification: Search
    scales: list[_Scale]  # Without asinh, and with it.
    coarsest: int  # The components a class of the first step.

    def step(
        self, columns: Array, most: int, only: MixtureBlock | None = None, diagonal: bool = False
    ) -> list[list[Trial]]:
        """Return the trials on each scale, or `only` on that of a view, of `most` components."""
        scales = [self.scales[only.transform.asinh]] if only else self.scales
        covariance = "diagonal" if diagonal else self.specification.covariance
        run = partial(self._trials, columns, most, covariance)
        is_light = self.scales[0].rows.size < _FEWEST_CELLS_FOR_THREADS
        return [trials for trials in in_parallel(run, scales, light=is_light) if trials]

    def _trials(self, columns: Array, most: int, covariance: str, scale: _Scale) -> list[Trial]:
        folds = self.folds
        n_rows, width = scale.rows.shape
        count = np.minimum(np.bincount(folds.labels) // ROWS_PER_CENTRE, most).clip(1).sum()
        shapes = _shapes(covariance, most == self.coarsest, count, n_rows, len(columns))
        if not shapes:
            return []
        rows = scale.rows if len(columns) == width else scale.rows.take(columns, axis=1)
        seed = self.specification.random_state
        centres, owners = centres_by_class(rows, folds.labels, folds.n_classes, most, seed)
        log_slope = scale.log_slopes[columns].sum()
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
            mixture = HeldOutMixture(folds, blank, rows, folds.weights, log_slope)
            trials += mixture.trials(needed=_STANDBYS if blank.is_coarsest else ())
        return trials


def search(folds: Folds, specification: Search, earlier: list[Proposal]) -> list[Proposal]:
    """Propose the best classifier at each scale and number of components, and the best density."""
    if not folds.n_numeric:
        return []
    numbers = as_rows(folds.batch.numeric)
    scales = [_scale(folds, numbers, transform) for transform in Transform.both(numbers)]
    coarsest, *finer = _ladder(folds, specification)
    searcher = _Searcher(folds, specification, scales, coarsest)

    # A density needs every column. A classifier is better off without noise.
    every = np.arange(folds.n_numeric)
    is_safe = _are_safe(folds, specification)
    is_telling = is_safe.copy()
    if not specification.is_plain:
        is_telling &= folds.informative[every] | ~varying(numbers)  # A constant does no harm.
    telling = every[is_telling]
    skips_noise = folds.is_mostly_noise and not specification.is_plain
    on_every = searcher.step(every, coarsest, diagonal=skips_noise)
    on_telling = searcher.step(telling, coarsest) if 0 < len(telling) < len(every) else []
    # The screen may miss weak columns, so all the safe ones get a chance too.
    on_safe = []
    if is_safe.all():
        on_safe = on_every
    elif len(telling) < is_safe.sum():
        on_safe = searcher.step(every[is_safe], coarsest, diagonal=skips_noise)
    rivals = list(map(best, on_telling + on_safe))

    if len(telling):
        on_finer = _refinements(searcher, telling, finer, rivals, earlier)
        rivals += map(best, on_finer)
        on_telling += on_finer

    standbys = [each for each in on_every[0] if each.regularisation in _STANDBYS]
    if specification.is_plain:
        standbys = []
    density = _density(searcher, on_every, on_telling)
    if len(folds.rows) < _FEWEST_ROWS_TO_DROP_CORRELATIONS:
        density = next((each for each in standbys if each.regularisation == _ROBUST_QDA), density)
    return [_proposal(rivals, density, standbys)]


def _refinements(
    searcher: _Searcher,
    columns: Array,
    ladder: list[int],
    coarse: list[Trial],
    earlier: list[Proposal],
) -> list[list[Trial]]:
    """Return the trials of ever finer mixtures, for as long as the last step lowered the loss."""

    def stacked_loss(rivals: list[Trial]) -> float:
        return weigh(searcher.folds, [*earlier, _proposal(rivals)]).loss

    found: list[list[Trial]] = []
    rivals = coarse.copy()
    leader = None  # Past the first step, only its scale is tried.
    for most in ladder:
        latest = searcher.step(columns, most, only=leader)
        if not latest:
            break
        if not found:
            loss = stacked_loss(rivals)
        found += latest
        winners = list(map(best, latest))
        rivals += winners
        if most == ladder[-1]:
            break
        loss_before, loss = loss, stacked_loss(rivals)

        # The next step costs four times as much, and seldom gains twice as much.
        enough = max(_FINER_GAIN, wanted_gain(searcher.folds, 4 * winners[-1].cost) / 2)
        # One step may not be enough for a tangled shape to show beside the other views.
        is_promising = most == ladder[0] and best(rivals) in winners
        if loss > (1 - enough) * loss_before and not is_promising:
            break
        leader = best(winners).mixture.blank
    return found


def _density(
    searcher: _Searcher, on_every: list[list[Trial]], on_telling: list[list[Trial]]
) -> Trial:
    """Return the densest trial of all the columns, given those on the telling ones too."""
    trials = list(chain(*on_every))
    every = trials[0].mixture.blank.columns
    finest = max(_FINEST_DENSITY, searcher.coarsest)
    others = [each for each in chain(*on_telling) if _components(each) <= finest]
    if not others:
        return densest(trials)
    shape = densest(others).mixture.blank
    if len(shape.columns) == len(every):
        return densest(trials + others)
    # The shape that suits the telling columns is tried on all of them.
    if shape.max_components > searcher.coarsest:
        trials += chain(*searcher.step(every, shape.max_components, only=shape))
    return densest(trials)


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
    return [1] + [step for below, step in pairwise(LADDER) if most > 1.5 * below]


def _shapes(
    covariance: str, is_coarsest: bool, count: int, n_rows: int, width: int
) -> dict[Structure, list[Regularisation]]:
    """Return what to try with `count` components. Finer ones need full covariances to pay."""
    full = _FULL if is_coarsest else _CLUSTERS
    if covariance != "auto":
        asked = Structure(covariance)
        grid, cells = {
            Structure.FULL: (full, count * width**2),
            Structure.SHARED: (_SHARED, width**2),
            Structure.DIAGONAL: (_DIAGONAL, count * width),
        }[asked]
        return {asked: grid} if is_coarsest or cells <= _MOST_NARROW_CELLS else {}
    diagonal = _DIAGONAL + _SHARED_DIAGONAL
    if count * width**2 <= (_MOST_NARROW_CELLS if width <= NARROW else MOST_CELLS):
        return {Structure.FULL: full + _SHARED + diagonal if is_coarsest else full}
    if not is_coarsest:
        return {}
    if min(n_rows, width) * width > _MOST_SHARED_CELLS:
        return {Structure.DIAGONAL: diagonal}
    return {Structure.SHARED: _WIDE_SHARED, Structure.DIAGONAL: diagonal}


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
