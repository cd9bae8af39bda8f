"""Judging the regularisations of one mixture on held-out rows.

The mixture is measured once, on all the rows, and each row is then left out in closed form. Where
that fails, as for rows that come in groups, there is a mixture for each fold.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby

import numpy as np

from posteriori.densities.left_out import LeftOut, Members
from posteriori.densities.mixture import Regularisation, log_constants, student
from posteriori.kernels.compiler import Array
from posteriori.kernels.threads import in_parallel
from posteriori.model.blocks.mixture import MixtureBlock
from posteriori.statistics.clusters import assign
from posteriori.training.tuning.folds import Folds

_EM_ROUNDS = 2  # The ridge moves the estimates further than later rounds would.
# With fewer rows a class for each column, one row is most of the evidence in some direction.
_SCARCE_ROWS_A_COLUMN = 1.5
_MAX_GAP_SHARE_FOR_CLOSED_FORM = 0.002  # Of the cells. Fewer change no divisor enough to matter.
_DISTANCES_AT_A_TIME = 2**17  # So many stay in the cache.
# So many rows tell good regularisations from bad. Only the best meet the others.
_FIRST_STAGE_ROWS = 300
# Nats that a ridge must save for each factor of e by which it is smaller. Where all ridges classify
# well the largest should win, since the scale of its scores changes least when more rows come.
_RIDGE_PRICE = 0.1
# This much more as the columns approach the rows. Under a small ridge all the held-out scores then
# hang on a few directions, and can be right together by luck. It is from simulation on pure noise.
_WIDE_RIDGE_PRICE = 1.0
_ROWS_FOR_A_MEDIAN = 128  # Enough to place one within about a tenth of the spread.


@dataclass(frozen=True, eq=False)
class Trial:
    mixture: "HeldOutMixture"
    regularisation: Regularisation
    temperature: float
    scores: Array  # Held out, times the temperature: (classes, rows).
    loss: float
    density: float  # The held-out rows' log density under their own classes.

    @property
    def untempered(self) -> Array:
        return self.scores / self.temperature

    @property
    def cost(self) -> int:
        width = len(self.mixture.fits[0].components.columns)
        return self.mixture.blank.cost(self.regularisation, width)


@dataclass(frozen=True, eq=False)
class HeldOutMixture:
    """A blank view, with the tuning rows on its scale and their weights."""

    folds: Folds
    blank: MixtureBlock
    rows: Array
    weights: Array
    log_slope: float = 0.0  # What its transform adds to the held-out rows' log density.

    @cached_property
    def chosen(self) -> Array:
        """(rows,): the component of each."""
        blank, folds = self.blank, self.folds
        return assign(self.rows, folds.labels, blank.centres, blank.owners, folds.n_classes)

    @cached_property
    def _needs_folds(self) -> bool:
        """Whether the closed form fails: for groups, lone rows, and gaps where rows are scarce.

        A row cannot leave a class of which it is the only one. For gaps the form is only nearly
        right, and where rows are scarce a slight error gives the row away.
        """
        if not self.folds.held:
            return False
        are_alone = self.folds.is_scorable.mean() < 0.5
        n_rows, width = self.rows.shape
        is_scarce = n_rows < _SCARCE_ROWS_A_COLUMN * width * self.folds.n_classes
        is_inexact = is_scarce and np.isnan(self.rows).mean() > _MAX_GAP_SHARE_FOR_CLOSED_FORM
        return bool(self.folds.has_groups or are_alone or is_inexact)

    @cached_property
    def _training_weights(self) -> list[Array]:
        if not self._needs_folds:
            return [self.weights]
        return [self.weights * mask for mask in self.folds.training_masks]

    @cached_property
    def fits(self) -> list[MixtureBlock]:
        fits = []
        for weights in self._training_weights:
            fit = self.blank.measured(self.rows, self.chosen, weights)
            for _ in range(_EM_ROUNDS if fit.needs_em else 0):
                fit, _ = fit.measured(self.rows, self.chosen, weights, expect=True).m_step(fit)
            fits.append(fit)
        return fits

    def members(self, wanted: slice) -> list[Members]:
        """Return some of the held-out rows, in order, in pieces that each have their fit."""
        held = self.folds.held if self._needs_folds else [self.folds.rows]
        piece_size = _DISTANCES_AT_A_TIME // len(self.blank.owners) + 1
        pieces = []
        start = 0
        for fit, weights, rows in zip(self.fits, self._training_weights, held, strict=False):
            own = rows[max(wanted.start - start, 0) : max(wanted.stop - start, 0)]
            start += len(rows)
            for first in range(0, len(own), piece_size):
                at = own[first : first + piece_size]
                pieces.append(Members(fit.components, self.rows[at], self.chosen[at], weights[at]))
        return pieces

    def distances(self, regularisation: Regularisation) -> list[LeftOut]:
        """Return those of all the held-out rows, in pieces."""
        pieces = self.members(slice(0, len(self.folds.rows)))
        return in_parallel(lambda members: members.left_out(regularisation), pieces)

    def trials(self, needed: tuple[Regularisation, ...] = ()) -> list[Trial]:
        """Return the trials of the promising regularisations, and of any that are `needed`."""
        n_held = len(self.folds.rows)
        if n_held <= 2 * _FIRST_STAGE_ROWS or len(self.blank.regularisations) <= 2:
            return self._descending(self.folds, needed)
        first_stage = self._descending(self.folds.first(_FIRST_STAGE_ROWS), needed)

        # A finer mixture has only its ridge to choose. A coarse one also has shapes and tails.
        n_finalists = 2 if self.blank.max_components == 1 else 1
        leaders = [*sorted(first_stage, key=_rank)[:n_finalists], densest(first_stage)]
        finalists = [t for t in first_stage if t in leaders or t.regularisation in needed]
        pieces = self.members(slice(_FIRST_STAGE_ROWS, n_held))
        later = self._scores(pieces, [trial.regularisation for trial in finalists])
        return [
            self._judged(self.folds, trial.regularisation, np.hstack([trial.untempered, scores]))
            for trial, scores in zip(finalists, later, strict=True)
        ]

    def _descending(self, folds: Folds, needed: tuple[Regularisation, ...]) -> list[Trial]:
        """Return trials of each shape from its largest ridge down, for as long as that helps."""
        pieces = self.members(slice(0, len(folds.rows)))
        trials: list[Trial] = []
        for _, of_shape in groupby(self.blank.regularisations, _shape):
            so_far: list[Trial] = []
            is_helping = True
            for _, of_ridge in groupby(of_shape, lambda each: each.ridge):
                wanted = [each for each in of_ridge if is_helping or each in needed]
                judge = partial(self._judged, folds)
                latest = list(map(judge, wanted, self._scores(pieces, wanted)))
                so_far += latest
                is_helping = is_helping and (best(so_far) in latest or densest(so_far) in latest)
            trials += so_far
        return trials

    def _scores(self, pieces: list[Members], regularisations: list[Regularisation]) -> list[Array]:
        """Return (classes, rows) log densities for each, without what all classes share."""
        for regularisation in regularisations:  # Derived once, before the threads need them.
            for fit in self.fits:
                fit.components.gaussians(regularisation)
        by_piece = in_parallel(partial(_relative_densities, regularisations), pieces)
        return [
            self.folds.join([piece[j] for piece in by_piece]) for j in range(len(regularisations))
        ]

    @cached_property
    def _dims(self) -> Array:
        """Return the observed cells of each held-out row, or one number if they are complete."""
        columns = self.fits[0].components.columns
        gaps = np.isnan(self.rows)
        if not gaps.any():
            return np.array([len(columns)])
        return len(columns) - gaps[self.folds.rows][:, columns].sum(axis=1)

    def _judged(self, folds: Folds, regularisation: Regularisation, scores: Array) -> Trial:
        """Return the trial of these scores, which are of the rows that the folds hold out."""
        constants = log_constants(self._dims[: len(folds.rows)], regularisation.dof)
        densities = folds.truths(scores) + constants
        density = float(densities @ folds.held_weights) + self.log_slope
        temperature = temperature_of(scores, folds.n_scorable)
        tempered = temperature * scores
        return Trial(self, regularisation, temperature, tempered, folds.loss(tempered), density)


def _shape(regularisation: Regularisation) -> tuple[float, bool]:
    return regularisation.pooling, regularisation.diagonal


def _relative_densities(regularisations: list[Regularisation], members: Members) -> list[Array]:
    """Return the members' (classes, rows) scores under each regularisation."""
    scores = []
    gaussians = None
    for regularisation in regularisations:
        # Those that differ only in their tails stand side by side, and share distances.
        needed = members.mixture.gaussians(regularisation)
        if needed is not gaussians:
            gaussians = needed
            squared, offsets, dims = members.left_out(regularisation)
        scores.append(student(squared, dims, regularisation.dof, offsets, members.mixture.ends))
    return scores


def best(trials: list[Trial]) -> Trial:
    """Return the best classifier."""
    return min(trials, key=_rank)


def _rank(trial: Trial) -> tuple[float, float]:
    """Return a key that is least for the best. With one class, only the density differs."""
    loss = trial.loss
    if trial.mixture.folds.n_classes > 1:
        n_rows, width = trial.mixture.rows.shape
        price = _RIDGE_PRICE + _WIDE_RIDGE_PRICE * min(width / n_rows, 1)
        loss -= price * math.log(trial.regularisation.ridge)
    return loss, -trial.density


def densest(trials: list[Trial]) -> Trial:
    return max(trials, key=lambda trial: trial.density)


def temperature_of(scores: Array, n_held: int) -> float:
    """Return a weight that brings the usual lead over the runner-up down to a believable one.

    With many columns leads run into the thousands, and a few held-out rows that all happen to be
    right would not stop the final weight from keeping that false certainty.
    """
    if len(scores) < 2 or not scores.size:
        return 1.0
    ranked = np.sort(scores[:, :: scores.shape[1] // _ROWS_FOR_A_MEDIAN + 1], axis=0)
    leads = np.sort(ranked[-1] - ranked[-2])
    allowed = _max_logit_margin(n_held)
    return float(allowed / max(leads[len(leads) // 2], allowed))


def _max_logit_margin(n_held: int) -> float:
    """Return 3 nats for no rows, about 10 for a dozen, and no real bound for hundreds."""
    return 3 + 7 * n_held / (n_held + 5) + n_held / 5
