"""Searching for views of the numeric columns: on their own scale or asinh, from coarse to fine."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from posteriori.densities.mixture import GAUSSIAN, POOLED, Regularisation, log_constants
from posteriori.densities.transform import Transform, varying
from posteriori.kernels.compiler import Array, as_rows
from posteriori.kernels.threads import in_parallel, spans
from posteriori.model.blocks.continuous import no_moments
from posteriori.model.blocks.mixture import MixtureBlock
from posteriori.model.specification import Search
from posteriori.statistics.clusters import ROWS_PER_CENTRE, assign, k_means, members
from posteriori.statistics.moments import Structure
from posteriori.training.tuning.folds import Folds
from posteriori.training.tuning.proposal import Candidate, Proposal
from posteriori.training.tuning.stacking import FINER_GAIN, weigh

LADDER = (1, 4, 16, 64)  # The most components a class.
POOLING = 2.0
_TAILS = (4.0, GAUSSIAN)
_EM_ROUNDS = 2
_FEW_ROWS = 30
_FEWEST_MOVED = 10  # Rows off a column's commonest value, for its variance to mean anything.
_FEW_CELLS = 2**13  # Too few to repay a second thread.
_FINEST_DENSITY = 16
_DENSITY_COST = 0.01  # In nats a cell, times the log of the components.
# The most cells in one view's matrices, which bounds its time and its size on disk.
MOST_CELLS, _MOST_NARROW_CELLS, _MOST_SHARED_CELLS, NARROW = 2**18, 2**20, 2**22, 64


def _grid(pooling: float, *ridges: float, diagonal: bool = False) -> list[Regularisation]:
    """The most smoothing comes first, so it wins where nothing can be held out."""
    return [Regularisation(pooling, ridge, dof, diagonal) for ridge, dof in product(ridges, _TAILS)]


_FULL, _SHARED = _grid(POOLING, 0.6, 0.06, 0.003), _grid(POOLED, 0.6, 0.06, 0.003, 1e-6)
_DIAGONAL, _EXACT = _grid(POOLING, 0.02, diagonal=True), _grid(POOLING, 1e-6)
_SPHERICAL = _grid(POOLED, 0.02, diagonal=True)
# Near enough the textbook models, and one that tolerates outliers. A model always keeps their
# statistics, since later rows may show them to be better than anything chosen on the first few.
_STANDBYS = (_SHARED[-1], _SHARED[4], _EXACT[1], _FULL[2], _FULL[4], _DIAGONAL[1])


@dataclass(frozen=True, eq=False)
class Trial:
    blank: MixtureBlock  # Without terms. Trials of the same statistics share it.
    regularisation: Regularisation
    temperature: float
    scores: Array  # Held out, times the temperature: (classes, rows).
    loss: float
    density: float  # The held-out rows' log density under their own classes.
    cost: int


def search(folds: Folds, specification: Search, earlier: list[Proposal]) -> list[Proposal]:
    """The best classifier at each scale and number of components, and the best density."""
    rows = as_rows(folds.batch.numeric)
    if not (width := rows.shape[1]):
        return []
    lacks, every = folds.lacking[:, :width], np.arange(width)
    comparable = ~lacks.any(axis=0) | ((~lacks).sum(axis=0) > 1)
    comparable &= ~_hardly_varying(folds) | specification.is_plain
    transforms, ladder = Transform.both(rows), _ladder(folds, specification)
    harmless = ~varying(rows) | specification.is_plain
    telling = np.flatnonzero(comparable & (folds.informative[:width] | harmless))

    def rung(
        columns: Array, most: int, scales: tuple[Transform, ...] = transforms
    ) -> list[list[Trial]]:
        run = partial(_trials, folds, specification, columns, most, most == ladder[0])
        return list(filter(None, in_parallel(run, scales, light=rows.size < _FEW_CELLS)))

    whole, screened = rung(every, ladder[0]), len(telling) < width
    tried = rung(telling, ladder[0]) if screened and len(telling) else []
    rivals = [_best(each) for each in tried + whole * int(comparable.all())]
    standbys = (
        [] if specification.is_plain else [t for t in whole[0] if t.regularisation in _STANDBYS]
    )
    losses = [weigh(folds, [*earlier, _proposal(rivals)]).loss]
    for most in ladder[1:] if len(telling) else ():
        finer = rung(telling, most)
        tried, rivals = tried + finer, rivals + [_best(each) for each in finer]
        losses.append(weigh(folds, [*earlier, _proposal(rivals)]).loss)
        # One step may not be enough for a tangled shape to show.
        patient = len(losses) == 2 and _nears(rivals)
        if losses[-1] > (1 - FINER_GAIN) * losses[-2] and not patient:
            break
    tried = [
        each for each in tried if each[0].blank.max_components <= max(_FINEST_DENSITY, ladder[0])
    ]
    if screened and tried and (shape := _densest(tried).blank).max_components > ladder[0]:
        whole += rung(every, shape.max_components, (transforms[shape.transform.asinh],))
    density = _densest(whole if screened else whole + tried)
    if len(folds.rows) < _FEW_ROWS:  # Too few to rule out correlations for good.
        density = next((t for t in standbys if t.regularisation == _FULL[2]), density)
    return [_proposal(rivals, density, standbys)]


def _hardly_varying(folds: Folds) -> Array:
    """Return the mask of numeric columns, such as rare flags, that few rows move off one value.

    A Gaussian would put the next such row dozens of standard deviations out, and too few are held
    out to show the harm. The histograms and trees still use these columns.
    """
    bins = folds.binned.bins[:, : folds.n_numeric]
    commonest = np.partition(bins, len(bins) // 2, axis=0)[len(bins) // 2]
    n_others = (bins != commonest).sum(axis=0)
    return (n_others > 0) & (n_others < min(_FEWEST_MOVED, len(bins) / 20))


def _best(trials: list[Trial]) -> Trial:
    """With one class every loss is the same, and the density decides."""
    return min(trials, key=lambda trial: (trial.loss, -trial.density))


def _densest(trials: list[list[Trial]]) -> Trial:
    return max((trial for each in trials for trial in each), key=lambda trial: trial.density)


def _nears(rivals: list[Trial]) -> bool:
    """Whether the finest rivals alone do better than the others alone."""
    return _best(rivals).blank.max_components == rivals[-1].blank.max_components


def _proposal(
    rivals: list[Trial], density: Trial | None = None, standbys: list[Trial] | None = None
) -> Proposal:
    """Trials of the same statistics become the terms of one view, with the density's first."""
    terms: dict[int, list[Trial]] = {}
    for trial in dict.fromkeys(filter(None, [density, *rivals, *(standbys or ())])):
        terms.setdefault(id(trial.blank), []).append(trial)
    views = {
        key: replace(
            trials[0].blank,
            weights=np.array([trial.temperature for trial in trials]),
            regularisations=tuple(trial.regularisation for trial in trials),
        )
        for key, trials in terms.items()
    }

    def candidate(trial: Trial) -> Candidate:
        key = id(trial.blank)
        return Candidate(
            views[key],
            [trial.scores],
            trial.cost,
            (terms[key].index(trial),),
        )

    kept = tuple(map(candidate, filter(None, [density, *(standbys or ())])))
    return Proposal(
        list(map(candidate, rivals)), views[id(density.blank)] if density else None, standbys=kept
    )


def _ladder(folds: Folds, specification: Search) -> list[int]:
    if isinstance(specification.components, int):
        return [specification.components]
    most = np.bincount(folds.labels).max() // ROWS_PER_CENTRE
    return [step for step, below in zip(LADDER, (-1, *LADDER), strict=False) if most > 1.5 * below]


def _shapes(
    covariance: str, coarsest: bool, count: int, n_rows: int, width: int
) -> dict[Structure, list[Regularisation]]:
    """What to try with `count` components. Finer ones seldom pay without full covariances."""
    room = _MOST_NARROW_CELLS if width <= NARROW else MOST_CELLS
    # A small cluster's Gaussian tails would rule its class out on the strength of a few rows.
    full = _FULL + _EXACT if coarsest else [each for each in _FULL if each.dof < GAUSSIAN]
    if covariance != "auto":
        asked = Structure(covariance)
        cells = {Structure.FULL: count * width, Structure.SHARED: width}.get(asked, count) * width
        grid = {Structure.FULL: full, Structure.SHARED: _SHARED}.get(asked, _DIAGONAL)
        return {asked: grid} if coarsest or cells <= _MOST_NARROW_CELLS else {}
    if count * width**2 <= room:
        return {Structure.FULL: full + (_SHARED + _DIAGONAL + _SPHERICAL) * coarsest}
    shared = {Structure.SHARED: _SHARED} if min(n_rows, width) * width <= _MOST_SHARED_CELLS else {}
    return shared | {Structure.DIAGONAL: _DIAGONAL + _SPHERICAL} if coarsest else {}


def _trials(
    folds: Folds,
    specification: Search,
    columns: Array,
    most: int,
    coarsest: bool,
    transform: Transform,
) -> list[Trial]:
    numbers, seed = as_rows(folds.batch.numeric), specification.random_state
    transform, given = transform.select(columns), numbers[:, columns]
    rows, random = np.ascontiguousarray(transform(given)), np.random.default_rng(seed)
    each = [k_means(rows[own], most, random) for own in members(folds.labels, folds.n_classes)]
    centres, owners = np.vstack(each), np.repeat(np.arange(len(each)), list(map(len, each)))
    chosen = assign(rows, folds.labels, centres, owners, folds.n_classes)
    slopes = transform.log_slopes(given[folds.rows])[:, varying(given)]
    held = _Held(rows, chosen, np.nansum(slopes, axis=1), (slopes == slopes).sum(axis=1))
    shapes = _shapes(specification.covariance, coarsest, len(owners), *rows.shape)
    settings = numbers.shape[1], columns, transform, most, centres, owners
    blanks = (
        MixtureBlock(np.empty(0), tuple(grid), *settings, no_moments(shape))
        for shape, grid in shapes.items()
    )
    return [trial for blank in blanks for trial in _race(folds, blank, held)]


class _Held(NamedTuple):
    rows: Array  # All of them, transformed.
    chosen: Array  # Their components.
    log_slopes: Array  # Of the transform, for each held-out row.
    dims: Array  # The observed cells of each held-out row.


def _race(folds: Folds, blank: MixtureBlock, held: _Held) -> list[Trial]:
    """Every regularisation is tried on the first folds, and only the promising ones on the rest."""
    first, rest = folds.heats
    scores = _held_out(first, blank, held)
    trials = _judged(first, blank, scores, held)
    if not rest.held:
        return trials
    needed = _STANDBYS if blank.is_coarsest else ()
    leaders = [*sorted(trials, key=lambda trial: trial.loss)[:2], _densest([trials])]
    kept = [t.regularisation for t in trials if t in leaders or t.regularisation in needed]
    later = _held_out(rest, replace(blank, regularisations=tuple(kept)), held)
    return _judged(folds, blank, {key: folds.join([scores[key], later[key]]) for key in kept}, held)


def _held_out(folds: Folds, blank: MixtureBlock, held: _Held) -> dict[Regularisation, Array]:
    """With nothing to hold out, the scores of the rows themselves."""
    parts: list[list[Array]] = [[] for _ in blank.regularisations]
    pairs = list(zip(folds.training, folds.held, strict=True)) or [(folds.batch, slice(None))]
    for training, positions in pairs:
        given, unseen = (held.rows, held.chosen, training.weights), held.rows[positions]
        fitted = blank.measured(*given)
        for _ in range(_EM_ROUNDS if fitted.needs_em else 0):
            fitted, _ = fitted.measured(*given, expect=True).succeeding(fitted)
        for span in spans(len(unseen), 32 * (2**13 // len(blank.owners) | 1)):
            for found, scores in zip(parts, fitted.relative_densities(unseen[span]), strict=True):
                found.append(scores)
    return dict(zip(blank.regularisations, map(folds.join, parts), strict=True))


def _judged(
    folds: Folds, blank: MixtureBlock, found: dict[Regularisation, Array], held: _Held
) -> list[Trial]:
    count, trials = len(folds.rows), []
    # The centres saw the held-out rows, and more of them make rows with gaps look too usual.
    common = held.log_slopes[:count] - _DENSITY_COST * len(blank.columns) * np.log(
        blank.max_components
    )
    constants = {dof: common + log_constants(held.dims[:count], dof) for dof in _TAILS}
    for regularisation, scores in found.items():
        temperature, scores = temperature_of(scores, count), scores[:, :count]
        density = (folds.truths(scores) + constants[regularisation.dof]) @ folds.held_weights
        scores = np.ascontiguousarray(temperature * scores)
        cost = blank.cost(regularisation, int(held.dims.max(initial=0)))
        trials.append(
            Trial(blank, regularisation, temperature, scores, folds.loss(scores), density, cost)
        )
    return trials


def temperature_of(scores: Array, n_held: int) -> float:
    """A weight that brings the usual lead over the runner-up down to what the rows can vouch for.

    With many columns leads run into the thousands, and a few held-out rows that all happen to be
    right would not stop the final weight from keeping that false certainty.
    """
    if len(scores) < 2:
        return 1.0
    best = np.sort(scores[:, :: scores.shape[1] // 128 + 1], axis=0)
    leads = np.sort(best[-1] - best[-2])
    allowed = 3 + 7 * n_held / (n_held + 5) + n_held / 5
    return float(allowed / max(leads[len(leads) // 2], allowed))
