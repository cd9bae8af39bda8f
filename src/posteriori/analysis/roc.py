"""How well scores rank one class above the rest."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from posteriori.analysis.design import NORMAL_QUANTILE, Design, Estimate, bessel, student_quantile
from posteriori.tables.batch import Array


class Area(NamedTuple):
    """An area under a ROC curve, with what its interval is made from."""

    value: float
    terms: Array  # (predictions,): their sum is the error of the value.
    quantile: float  # The standard errors in half an interval.
    unseen: float  # The share of the cases, or controls, that a sample of this size can miss.

    def estimate(self, design: Design) -> Estimate:
        """Return DeLong's interval, widened where needed to allow for the unseen share.

        DeLong's variance falls to 0 as the area nears 1, however few the rows. But the unseen
        share could be ranked all wrongly, or all rightly.
        """
        margin = self.quantile * design.standard_error(self.terms)
        low = self.value - np.maximum(margin, self.unseen * self.value)
        high = self.value + np.maximum(margin, self.unseen * (1 - self.value))
        return Estimate(self.value, float(low.clip(0, 1)), float(high.clip(0, 1)))


@dataclass(frozen=True)
class Roc:
    """The weights at or above each distinct score of a case, as the threshold falls.

    Only the cases are sorted, so all the classes together cost little more than their scores.
    """

    true: Array  # (scores,): of cases.
    false: Array  # (scores,): of the other rows, the controls.
    false_above: Array  # (scores,): of those strictly above.
    controls: float  # Their whole weight.
    placements: Array  # (rows,): the share of the other side that a row is rightly ranked against.
    is_case: Array  # (rows,)

    @staticmethod
    def of(scores: Array, is_case: Array, weights: Array) -> "Roc | None":
        """Return the curve, or None unless there are both cases and controls."""
        case_weights = weights * is_case
        control_weights = weights * ~is_case
        if not case_weights.any() or not control_weights.any():
            return None
        # Ranks run from the highest score. Odd ones tie with a case, and even ones lie between.
        levels = np.unique(-scores[is_case])
        n_above = np.searchsorted(levels, -scores)
        is_tied = levels[n_above.clip(max=len(levels) - 1)] == -scores
        ranks = 2 * n_above + is_tied
        n_ranks = 2 * len(levels) + 1
        cases = np.bincount(ranks, case_weights, n_ranks)
        controls = np.bincount(ranks, control_weights, n_ranks)
        true = cases.cumsum()
        false = controls.cumsum()
        # A tie counts as half.
        controls_below = 1 - (false - controls / 2) / false[-1]
        cases_above = (true - cases / 2) / true[-1]
        placements = np.where(is_case, controls_below[ranks], cases_above[ranks])
        return Roc(true[1::2], false[1::2], false[:-1:2], false[-1], placements, is_case)

    @property
    def recall(self) -> Array:
        return self.true / self.true[-1]

    @property
    def precision(self) -> Array:
        return self.true / (self.true + self.false)

    @property
    def average_precision(self) -> float:
        return float(np.diff(self.recall, prepend=0) @ self.precision)

    @property
    def corners(self) -> tuple[Array, Array]:
        """The false and true positive rates at every corner of the curve."""
        false = np.c_[self.false_above, self.false].ravel() / self.controls
        return np.r_[0, false, 1], np.r_[0, 0, self.recall.repeat(2)]

    def area(self, design: Design) -> Area:
        """Return the area, with its error by DeLong, DeLong and Clarke-Pearson (1988)."""
        is_case = self.is_case
        value = float(np.average(self.placements[is_case], weights=design.weights[is_case]))
        scales = np.where(
            is_case,
            bessel(design.count(is_case)) / self.true[-1],
            bessel(design.count(~is_case)) / self.controls,
        )
        terms = design.weights * scales * (self.placements - value)
        quantile = NORMAL_QUANTILE
        if design.groups is not None:
            quantile = student_quantile(design.effective_count())
        # The rule of three: n rows all miss a share u with chance (1 - u)^n, which is set to 5%.
        size = min(design.effective_size(self.placements, side) for side in (is_case, ~is_case))
        return Area(value, terms, quantile, unseen=1 - 0.05 ** (1 / size))


def mean_area(areas: list[Area]) -> Area:
    """Return the mean of several classes' areas, measured on the same predictions."""
    return Area(
        value=float(np.mean([area.value for area in areas])),
        terms=sum(area.terms for area in areas) / len(areas),
        quantile=float(np.mean([area.quantile for area in areas])),
        unseen=float(np.mean([area.unseen for area in areas])),
    )
