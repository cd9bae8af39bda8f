"""Judging the regularisations of one mixture on held-out rows.

The mixture is measured once, on all the rows, and each row is then left out in closed form. Where
that fails, as for rows that come in groups, there is a mixture for each fold.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posteriori.densities.left_out import LeftOut, Members
from posteriori.densities.mixture import Regularisation, log_constants, student
from posteriori.kernels.compiler import Array
from posteriori.kernels.threads import spans
from posteriori.model.blocks.mixture import MixtureBlock
from posteriori.statistics.clusters import assign
from posteriori.training.tuning.folds import Folds

_EM_ROUNDS = 2  # The ridge moves the estimates further than later rounds would.
# With fewer rows a class for each column, one row is most of the evidence in some direction.
_SCARCE_ROWS_A_COLUMN = 1.5
_FEW_GAPS = 0.002  # Of the cells. Fewer change no divisor enough to matter.
_SPAN_CELLS = 2**17  # Distances held at a time, which then stay in the cache.
# So many rows tell good regularisations from bad. Only the best two meet the others.
_FIRST_STAGE_ROWS = 300
_FINALISTS = 2
# The centres were placed on the held-out rows too, which flatters a fine mixture's density by about
# this many nats a cell, times the logarithm of its components.
_CENTRE_BIAS = 0.01
# Nats that a ridge must save for each factor of e by which it is smaller. Where all ridges classify
# well the largest should win, since the scale of its scores changes least when more rows come.
_RIDGE_PRICE = 0.1


@dataclass(frozen=True, eq=False)
class Trial:
    mixture: "HeldOutMixture"
    regularisation: Regularisation
    temperature: float
    scores: Array  # Held out, times the temperature: (classes, rows).
    loss: float
    density: float  # The held-out rows' log density under their own classes.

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
        is_inexact = is_scarce and np.isnan(self.rows).mean() > _FEW_GAPS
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
        pieces, start = [], 0
        for fit, weights, rows in zip(self.fits, self._training_weights, held, strict=False):
            own = rows[max(wanted.start - start, 0) : max(wanted.stop - start, 0)]
            start += len(rows)
            for span in (
                spans(len(own), _SPAN_CELLS // len(self.blank.owners) + 1) if len(own) else ()
            ):
                at = own[span]
                pieces.append(Members(fit.components, self.rows[at], self.chosen[at], weights[at]))
        return pieces

    def distances(self, regularisation: Regularisation) -> list[LeftOut]:
        """Return those of all the held-out rows, in pieces."""
        pieces = self.members(slice(0, len(self.folds.rows)))
        return [members.left_out(regularisation) for members in pieces]

    def trials(self, needed: tuple[Regularisation, ...] = ()) -> list[Trial]:
        """Return the trials of the promising regularisations, and of any that are `needed`."""
        n_held = len(self.folds.rows)
        every = self.blank.regularisations
        if n_held <= 2 * _FIRST_STAGE_ROWS or len(every) <= _FINALISTS:
            return self._judged(self.folds, self._scores(every, slice(0, n_held)))
        first = self._scores(every, slice(0, _FIRST_STAGE_ROWS))
        trials = self._judged(self.folds.first(_FIRST_STAGE_ROWS), first)
        leaders = [*sorted(trials, key=lambda each: each.loss)[:_FINALISTS], densest(trials)]
        kept = [t.regularisation for t in trials if t in leaders or t.regularisation in needed]
        later = self._scores(kept, slice(_FIRST_STAGE_ROWS, n_held))
        return self._judged(self.folds, {key: np.hstack([first[key], later[key]]) for key in kept})

    def _scores(
        self, regularisations: list[Regularisation] | tuple[Regularisation, ...], wanted: slice
    ) -> dict[Regularisation, Array]:
        """Return (classes, rows) log densities, without what all classes have in common."""
        parts: dict[Regularisation, list[Array]] = {each: [] for each in regularisations}
        for members in self.members(wanted):
            gaussians = None
            for regularisation in regularisations:
                # Those that differ only in their tails stand side by side, and share distances.
                if (needed := members.mixture.gaussians(regularisation)) is not gaussians:
                    gaussians = needed
                    squared, offsets, dims = members.left_out(regularisation)
                ends = members.mixture.ends
                parts[regularisation].append(
                    student(squared, dims, regularisation.dof, offsets, ends)
                )
        return {regularisation: self.folds.join(each) for regularisation, each in parts.items()}

    def _judged(self, folds: Folds, found: dict[Regularisation, Array]) -> list[Trial]:
        columns = self.fits[0].components.columns
        gaps = np.isnan(self.rows[folds.rows])
        dims = (
            len(columns) - gaps[:, columns].sum(axis=1) if gaps.any() else np.array([len(columns)])
        )
        bias = _CENTRE_BIAS * len(self.blank.columns) * np.log(self.blank.max_components)
        tails = {regularisation.dof for regularisation in found}
        constants = {
            dof: ((log_constants(dims, dof) - bias) * folds.held_weights).sum() for dof in tails
        }
        trials = []
        for regularisation, scores in found.items():
            density = folds.truths(scores) @ folds.held_weights
            density += constants[regularisation.dof] + self.log_slope
            temperature = temperature_of(scores, int(np.count_nonzero(folds.held_weights)))
            scores = temperature * scores
            loss = folds.loss(scores)
            trials.append(Trial(self, regularisation, temperature, scores, loss, density))
        return trials


def best(trials: list[Trial]) -> Trial:
    """Return the best classifier. With one class all losses are equal, and the density decides."""

    def rank(trial: Trial) -> tuple[float, float]:
        has_rivals = trial.mixture.folds.n_classes > 1
        price = -_RIDGE_PRICE * np.log(trial.regularisation.ridge) * has_rivals
        return trial.loss + price, -trial.density

    return min(trials, key=rank)


def densest(trials: list[Trial]) -> Trial:
    return max(trials, key=lambda trial: trial.density)


def temperature_of(scores: Array, n_held: int) -> float:
    """Return a weight that brings the usual lead over the runner-up down to a believable one.

    With many columns leads run into the thousands, and a few held-out rows that all happen to be
    right would not stop the final weight from keeping that false certainty.
    """
    if len(scores) < 2 or not scores.size:
        return 1.0
    ranked = np.sort(scores[:, :: scores.shape[1] // 128 + 1], axis=0)  # Enough for a median.
    leads = np.sort(ranked[-1] - ranked[-2])
    allowed = _max_logit_margin(n_held)
    return float(allowed / max(leads[len(leads) // 2], allowed))


def _max_logit_margin(n_held: int) -> float:
    """Return 3 nats for no rows, about 10 for a dozen, and no real bound for hundreds."""
    return 3 + 7 * n_held / (n_held + 5) + n_held / 5
