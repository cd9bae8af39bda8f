"""Searching for Gaussian and Student mixtures of the numeric columns.

The search starts with one component for each class, on the columns' own scale and on an asinh
scale. It then tries finer mixtures for as long as they lower the stacked loss. `grids.py` has the
regularisations that each step tries, and `trials.py` scores them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from posteriori.densities.transform import Transform, varying
from posteriori.kernels.compiler import Array, as_rows
from posteriori.kernels.threads import in_parallel
from posteriori.model.blocks.continuous import no_moments
from posteriori.model.blocks.mixture import MixtureBlock
from posteriori.model.specification import Search
from posteriori.statistics.clusters import ROWS_PER_CENTRE, centres_by_class
from posteriori.training.tuning.folds import Folds
from posteriori.training.tuning.grids import ROBUST_QDA, STANDBYS, grids_to_try
from posteriori.training.tuning.proposal import Candidate, Density, Proposal
from posteriori.training.tuning.stacking import wanted_gain, weigh
from posteriori.training.tuning.trials import HeldOutMixture, Trial, best, densest

_COMPONENT_STEPS = (1, 4, 16, 64)  # The most for each class, from coarse to fine.
_MIN_GAIN_TO_REFINE = 0.005  # The share of the loss that a step must save for the next to be tried.
# The next step costs four times as much as the last, and seldom gains twice as much.
_NEXT_STEP_COST = 4
_NEXT_STEP_GAIN = 2
_MAX_DENSITY_COMPONENTS = 16  # More would make typicality slow, for little gain.
_MIN_ROWS_TO_DROP_CORRELATIONS = 30  # With fewer, the density keeps them for later rows.
# A column's variance means something if this many rows, or this share, are off its commonest value.
_MIN_MOVED_ROWS = 10
_MIN_MOVED_SHARE = 0.05
_MIN_CELLS_FOR_THREADS = 2**13  # Less work is done sooner than a thread starts.

# One list of trials for each mixture that was tried: a scale, columns and a number of components.
_TrialLists = list[list[Trial]]


class _Scale(NamedTuple):
    """The tuning rows after a transform."""

    transform: Transform
    rows: Array
    log_slopes: Array  # (columns,): the log Jacobian, summed over the held-out rows.


@dataclass(frozen=True)
class _Searcher:
    """Tries mixtures of some columns, on each of the two scales."""

    folds: Folds
    specification: Search
    scales: list[_Scale]  # Without asinh, and with it.
    coarsest: int  # The components for each class in the first step.

    def step(
        self,
        columns: Array,
        max_components: int,
        on_scale_of: MixtureBlock | None = None,
        diagonal: bool = False,
    ) -> _TrialLists:
        """Return the trials of a mixture on each scale, or on just the scale of a given view."""
        scales = self.scales
        if on_scale_of:
            scales = [
                each for each in scales if each.transform.asinh == on_scale_of.transform.asinh
            ]
        covariance = "diagonal" if diagonal else self.specification.covariance
        run = partial(self._trials, columns, max_components, covariance)
        is_light = self.scales[0].rows.size < _MIN_CELLS_FOR_THREADS
        return [trials for trials in in_parallel(run, scales, light=is_light) if trials]

    def _trials(
        self, columns: Array, max_components: int, covariance: str, scale: _Scale
    ) -> list[Trial]:
        """Return the trials of one mixture, or none if its covariances would be too large."""
        folds = self.folds
        n_rows, width = scale.rows.shape
        components_by_class = (np.bincount(folds.labels) // ROWS_PER_CENTRE).clip(1, max_components)
        is_coarsest = max_components == self.coarsest
        grids = grids_to_try(
            covariance, is_coarsest, components_by_class.sum(), n_rows, len(columns)
        )
        if not grids:
            return []

        rows = scale.rows if len(columns) == width else scale.rows.take(columns, axis=1)
        seed = self.specification.random_state
        centres, owners = centres_by_class(
            rows, folds.labels, folds.n_classes, max_components, seed
        )
        log_slope = scale.log_slopes[columns].sum()
        trials = []
        for structure, grid in grids.items():
            blank = MixtureBlock(
                weights=np.empty(0),
                regularisations=tuple(grid),
                width=width,
                columns=columns,
                transform=scale.transform.select(columns),
                max_components=max_components,
                centres=centres,
                owners=owners,
                moments=no_moments(structure),
            )
            mixture = HeldOutMixture(folds, blank, rows, folds.weights, log_slope)
            trials += mixture.trials(needed=STANDBYS if blank.is_coarsest else ())
        return trials


def search(folds: Folds, specification: Search, earlier: list[Proposal]) -> list[Proposal]:
    """Propose the best classifier at each scale and number of components, and the best density.

    A density needs every column, while a classifier is better off with only the informative ones.
    """
    if not folds.n_numeric:
        return []
    numbers = as_rows(folds.batch.numeric)
    scales = [_scale(folds, numbers, transform) for transform in Transform.plain_and_asinh(numbers)]
    coarsest, *finer = _component_steps(folds, specification)
    searcher = _Searcher(folds, specification, scales, coarsest)

    every = np.arange(folds.n_numeric)
    safe = every[_are_safe(folds, specification)]
    informative = safe
    if not specification.is_plain:
        is_wanted = folds.informative[every] | ~varying(numbers)  # A constant does no harm.
        informative = safe[is_wanted[safe]]

    skips_correlations = folds.is_mostly_noise and not specification.is_plain
    on_every = searcher.step(every, coarsest, diagonal=skips_correlations)
    on_informative = []
    if 0 < len(informative) < len(every):
        on_informative = searcher.step(informative, coarsest)
    # The screen may miss weak columns, so all the safe ones get a chance too.
    on_safe = []
    if len(safe) == len(every):
        on_safe = on_every
    elif len(informative) < len(safe):
        on_safe = searcher.step(safe, coarsest, diagonal=skips_correlations)
    classifiers = [best(trials) for trials in on_informative + on_safe]

    if len(informative):
        refinements = _refinements(searcher, informative, finer, classifiers, earlier)
        classifiers += [best(trials) for trials in refinements]
        on_informative += refinements

    standbys = []
    if not specification.is_plain:
        on_own_scale = on_every[0]
        standbys = [trial for trial in on_own_scale if trial.regularisation in STANDBYS]
    density = _best_density(searcher, on_every, on_informative)
    if len(folds.rows) < _MIN_ROWS_TO_DROP_CORRELATIONS:
        density = next((each for each in standbys if each.regularisation == ROBUST_QDA), density)
    return [_proposal(classifiers, density, standbys)]


def _refinements(
    searcher: _Searcher,
    columns: Array,
    steps: list[int],
    coarse_classifiers: list[Trial],
    earlier: list[Proposal],
) -> _TrialLists:
    """Return the trials of ever finer mixtures, for as long as the last step lowered the loss."""

    def stacked_loss(classifiers: list[Trial]) -> float:
        return weigh(searcher.folds, [*earlier, _proposal(classifiers)]).loss

    found: _TrialLists = []
    classifiers = coarse_classifiers.copy()
    leader = None  # Past the first step, only its scale is tried.
    for max_components in steps:
        latest = searcher.step(columns, max_components, on_scale_of=leader)
        if not latest:
            break
        found += latest
        if max_components == steps[-1]:
            break

        is_first_step = max_components == steps[0]
        if is_first_step:
            loss_before = stacked_loss(classifiers)
        winners = [best(trials) for trials in latest]
        classifiers += winners
        loss = stacked_loss(classifiers)

        next_must_gain = wanted_gain(searcher.folds, _NEXT_STEP_COST * winners[-1].cost)
        enough_gain = max(_MIN_GAIN_TO_REFINE, next_must_gain / _NEXT_STEP_GAIN)
        # One step may not be enough for a tangled shape to show beside the other views.
        is_promising = is_first_step and best(classifiers) in winners
        if loss > (1 - enough_gain) * loss_before and not is_promising:
            break
        leader = best(winners).mixture.blank
        loss_before = loss
    return found


def _best_density(searcher: _Searcher, on_every: _TrialLists, on_informative: _TrialLists) -> Trial:
    """Return the trial of all the columns that has the highest held-out likelihood."""
    trials = list(chain(*on_every))
    every = trials[0].mixture.blank.columns
    finest = max(_MAX_DENSITY_COMPONENTS, searcher.coarsest)
    others = [
        each for each in chain(*on_informative) if each.mixture.blank.max_components <= finest
    ]
    if not others:
        return densest(trials)
    leader = densest(others).mixture.blank
    if len(leader.columns) == len(every):
        return densest(trials + others)
    # The scale and components that suit the informative columns are tried on all of them.
    if leader.max_components > searcher.coarsest:
        trials += chain(*searcher.step(every, leader.max_components, on_scale_of=leader))
    return densest(trials)


def _scale(folds: Folds, numbers: Array, transform: Transform) -> _Scale:
    """Return the transformed rows, with the Jacobian that makes densities on scales comparable."""
    log_slopes = np.nan_to_num(transform.log_slopes(numbers[folds.rows]), copy=False)
    rows = np.ascontiguousarray(transform(numbers))
    totals = np.where(varying(numbers), folds.held_weights @ log_slopes, 0.0)
    return _Scale(transform, rows, totals)


def _are_safe(folds: Folds, specification: Search) -> Array:
    """Return the mask of the numeric columns that have enough cells for a Gaussian classifier.

    Those of only one class do not. Nor do those, such as rare flags, that few rows move off one
    value: the next such row would be dozens of standard deviations out, and too few are held out to
    show the harm. The histograms and trees still use those.
    """
    lacking = folds.lacking[:, : folds.n_numeric]
    n_classes_with_cells = (~lacking).sum(axis=0)
    is_comparable = (n_classes_with_cells == folds.n_classes) | (n_classes_with_cells > 1)
    if specification.is_plain:
        return is_comparable
    bins = folds.binned.bins[:, : folds.n_numeric]
    # A value that over half of the rows have is their median.
    middle = len(bins) // 2
    medians = np.partition(bins, middle, axis=0)[middle]
    n_moved = (bins != medians).sum(axis=0)
    is_rarely_moved = (n_moved > 0) & (n_moved < _MIN_MOVED_ROWS)
    is_rarely_moved &= n_moved / len(bins) < _MIN_MOVED_SHARE
    return is_comparable & ~is_rarely_moved


def _component_steps(folds: Folds, specification: Search) -> list[int]:
    """Return the numbers of components to try for each class, from coarse to fine."""
    if isinstance(specification.components, int):
        return [specification.components]
    affordable = np.bincount(folds.labels).max() // ROWS_PER_CENTRE
    steps = [_COMPONENT_STEPS[0]]
    for previous, step in pairwise(_COMPONENT_STEPS):
        if affordable > previous:  # Or it would be the same mixture again.
            steps.append(step)
    return steps


def _proposal(
    classifiers: list[Trial], density: Trial | None = None, standbys: Sequence[Trial] = ()
) -> Proposal:
    """Return a proposal in which trials that share their statistics are the terms of one view."""
    densities = [density] if density else []
    # A view's first term is the one that serves as its density.
    distinct_trials = dict.fromkeys([*densities, *classifiers, *standbys])
    terms: dict[HeldOutMixture, list[Trial]] = {}
    for trial in distinct_trials:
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
        return Candidate(views[trial.mixture], [trial.scores], trial.cost, terms=(term,))

    return Proposal(
        candidates=[candidate(trial) for trial in classifiers],
        density=Density(views[density.mixture], _surprises(density)) if density else None,
        standbys=tuple(candidate(trial) for trial in [*densities, *standbys]),
    )


def _surprises(trial: Trial) -> Array:
    """Return the held-out rows' (classes, rows) surprises: their squared distances as z-scores."""
    mixture = trial.mixture
    fit = mixture.fits[0]
    pieces = mixture.distances(trial.regularisation)
    return mixture.folds.join([fit.z_scores(piece.squared, piece.dims) for piece in pieces])
