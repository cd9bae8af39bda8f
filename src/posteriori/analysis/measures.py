"""The figures that measure a set of predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from posteriori.analysis.design import UNKNOWN, Design, Estimate
from posteriori.analysis.roc import Area, Roc, mean_area
from posteriori.analysis.tabular import Table
from posteriori.analysis.wording import amount, count, percent, plain
from posteriori.tables.batch import Array

# The least log-probability that counts, so that one impossible row cannot make a mean infinite.
LOG_FLOOR = float(np.log(np.finfo(float).eps))
ATYPICAL = 0.01  # The usual threshold of typicality, under which a row is called novel.
_CALIBRATION_BINS = 10  # The usual number, of equal width.
_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)

Interval = tuple[float, float]


class Reliability(NamedTuple):
    """Rows grouped by the probability of their most probable class. Empty bins are left out."""

    confidence: Array  # (bins,): the mean of that probability.
    accuracy: Array  # (bins,): how often that class was right.
    rows: Array  # (bins,)


class _Ranking(NamedTuple):
    """How well one class is ranked above the rest."""

    area: Area
    average_precision: float


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Measures:
    """Predictions, and the figures that follow from them. `Evaluation` describes each figure."""

    name: str  # Of the estimator.
    method: str  # How rows were held out, in words.
    n_parameters: int  # Over folds, the median.
    classes: Array
    design: Design
    truth: Array
    predicted: Array  # After any costs.
    favourite: Array  # Positions of the most probable class.
    confidence: Array  # Its probability.
    log_truth: Array  # The log-probability of the true class.
    squared_error: Array  # Of the probabilities, summed over classes.
    log_posterior: Array | None = None
    # The same under priors that all folds share, if it differs. Curves rank rows across folds.
    comparable_log_posterior: Array | None = None
    # `class_typicality`, or else a function that works it out when it is first wanted.
    typicality_table: Array | Callable[[], Array | None] | None = None
    in_play: Array  # (classes,): whether a model gave each a prior above 0.
    costs: Array | None  # (true, predicted)
    frequencies: Array | None  # What a prediction counts as in `confusion`, if not 1.
    case: int  # The position of the positive class.

    @property
    def rows(self) -> Array:
        return self.design.rows

    @property
    def weights(self) -> Array:
        """(predictions,): the weight of each one's row."""
        return self.design.weights

    @property
    def n_rows(self) -> int:
        """The distinct rows that were tested."""
        return int(np.count_nonzero(np.bincount(self.rows)))

    @property
    def positive(self) -> Any:
        """Of two classes, the one to detect: the second unless another was asked for."""
        return self.classes.tolist()[self.case] if len(self.classes) == 2 else None

    @property
    def accuracy(self) -> float:
        return float(np.average(self.truth == self.predicted, weights=self.weights))

    @property
    def accuracy_interval(self) -> Interval:
        """Wilson's."""
        return self.design.share(self.truth == self.predicted).interval

    @property
    def losses(self) -> Array:
        """(predictions,): minus the log-probability of the true class, at most 36."""
        return 0.0 - self.log_truth.clip(LOG_FLOOR)

    @property
    def log_loss(self) -> float:
        return self.design.mean(self.losses)

    @property
    def brier(self) -> float:
        """The mean squared error of a class's probability; of more than two, summed over all."""
        return self.design.mean(self.squared_error) / (2 if len(self.classes) == 2 else 1)

    @property
    def kappa(self) -> float:
        """Cohen's: 1 for perfect agreement with the truth, and 0 for that of chance."""
        shares = self.weights / self.weights.sum()
        true_shares = np.bincount(self.truth, shares, len(self.classes))
        predicted_shares = np.bincount(self.predicted, shares, len(self.classes))
        chance = true_shares @ predicted_shares
        return float((self.accuracy - chance) / (1 - chance)) if chance < 1 - 1e-12 else np.nan

    def row_costs(self, predicted: Any = None) -> Array:
        """The cost of each prediction, or of other decisions.

        Parameters
        ----------
        predicted : int or ndarray of shape (predictions,), optional
            Positions in `classes`. By default, the model's own.

        Returns
        -------
        ndarray of shape (predictions,)
        """
        predicted = self.predicted if predicted is None else predicted
        if self.costs is None:
            return (self.truth != predicted) * 1.0
        return self.costs[self.truth, predicted]

    @property
    def expected_cost(self) -> float:
        """The mean cost of a row. Without costs, it is the error rate."""
        return self.design.mean(self.row_costs())

    @property
    def expected_cost_interval(self) -> Interval:
        """It allows for the costliest mistake, even if no row met with it."""
        if self.costs is None:
            return self.design.share(self.row_costs()).interval
        cheapest = self.costs.min()
        costliest = self.costs.max()
        return self.design.bounded_mean(self.row_costs(), cheapest, costliest).interval

    @cached_property
    def guess(self) -> int:
        """The position of the class that would cost least if it were given to every row."""
        totals = np.bincount(self.truth, self.weights, len(self.classes))
        return int(totals.argmax() if self.costs is None else (totals @ self.costs).argmin())

    @property
    def guessing_cost(self) -> float:
        """The expected cost of that."""
        return self.design.mean(self.row_costs(self.guess))

    @cached_property
    def confusion(self) -> Array:
        """(true, predicted) counts."""
        size = len(self.classes)
        cells = self.truth * size + self.predicted
        return np.bincount(cells, self.frequencies, size**2).reshape(size, -1)

    @property
    def recall(self) -> Array:
        """(classes,): the share of a class's rows that were found; NaN if it has none."""
        return self._accuracy_by(self.truth)

    @property
    def precision(self) -> Array:
        """(classes,): the share of a class's predictions that were right; NaN if it has none."""
        return self._accuracy_by(self.predicted)

    @property
    def sensitivity(self) -> Any:
        return self._of_positive("sensitivity")

    @property
    def sensitivity_interval(self) -> Any:
        return self._of_positive("sensitivity_interval")

    @property
    def specificity(self) -> Any:
        return self._of_positive("specificity")

    @property
    def specificity_interval(self) -> Any:
        return self._of_positive("specificity_interval")

    @property
    def auc(self) -> float:
        """The area under the ROC curve."""
        return self._auc.value

    @property
    def auc_interval(self) -> Interval:
        """DeLong's, widened where there are too few cases or controls to trust it."""
        return self._auc.interval

    @property
    def average_precision(self) -> float:
        if not self._rankings:
            return np.nan
        if len(self.classes) == 2:
            return self._rankings[self.case].average_precision
        return float(np.mean([each.average_precision for each in self._rankings.values()]))

    def roc(self, k: int) -> Roc | None:
        """The ROC curve of one class against the rest.

        Parameters
        ----------
        k : int
            Its position in `classes`.

        Returns
        -------
        Roc or None
            None unless the rows hold both sides.
        """
        logs = self.comparable_log_posterior
        if logs is None:
            logs = self.log_posterior
        if logs is None:
            return None
        # Log odds keep their order where probabilities have rounded to 1.
        scores = logs[:, k] - logs[:, 1 - k] if len(self.classes) == 2 else logs[:, k]
        return Roc.of(scores, self.truth == k, self.weights)

    @cached_property
    def by_class(self) -> Table:
        """Each class against the rest."""
        sides = [(self.truth == k, self.predicted == k) for k in range(len(self.classes))]
        sensitivities = np.array([self._sensitivity(*each) for each in sides])
        specificities = np.array([self._specificity(*each) for each in sides])
        aucs = np.full((len(self.classes), 3), np.nan)
        average_precisions = np.full(len(self.classes), np.nan)
        for k, ranking in self._rankings.items():
            aucs[k] = ranking.area.estimate(self.design)
            average_precisions[k] = ranking.average_precision
        return Table.of(
            **{"class": (self.classes, "class", plain)},
            rows=(self.confusion.sum(axis=1), "rows", count),
            **_with_interval("sensitivity", sensitivities),
            **_with_interval("specificity", specificities),
            precision=(self.precision, "precision", percent),
            auc=(aucs[:, 0], "AUC", "{:.3f}"),
            auc_interval=(aucs[:, 1:],),
            average_precision=(average_precisions,),
        )

    @cached_property
    def thresholds(self) -> Table | None:
        """`at_thresholds` from 1% to 99%; None unless there are two classes."""
        return self.at_thresholds(_THRESHOLDS) if len(self.classes) == 2 else None

    def at_thresholds(self, thresholds: Any) -> Table:
        """What follows from calling a row positive once that class's probability reaches a level.

        Parameters
        ----------
        thresholds : float or array-like of floats from 0 to 1

        Returns
        -------
        Table
            A row for each threshold.
        """
        levels = np.array(thresholds, np.float64, ndmin=1)
        if len(self.classes) != 2:
            raise ValueError(f"Thresholds need two classes, not {len(self.classes):,}.")
        if levels.ndim != 1 or not len(levels) or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"thresholds must be probabilities from 0 to 1, not {thresholds!r}.")
        is_case = self.truth == self.case
        calls = [self._risks >= level for level in levels]
        sensitivities = np.array([self._sensitivity(is_case, called) for called in calls])
        specificities = np.array([self._specificity(is_case, called) for called in calls])
        decisions = (np.where(called, self.case, 1 - self.case) for called in calls)
        costs = [self.design.mean(self.row_costs(each)) for each in decisions]
        # The four cells of each two-by-two table, numbered by truth and then by call.
        counts = [np.bincount(2 * is_case + called, self.frequencies, 4) for called in calls]
        true_negatives, false_positives, false_negatives, true_positives = np.transpose(counts)
        return Table.of(
            threshold=(levels, "threshold", "{:g}"),
            **_with_interval("sensitivity", sensitivities),
            **_with_interval("specificity", specificities),
            ppv=([self.design.share(is_case, called).value for called in calls], "PPV", percent),
            npv=([self.design.share(~is_case, ~called).value for called in calls], "NPV", percent),
            expected_cost=(costs,) if self.costs is None else (costs, "cost", amount),
            true_positives=(true_positives,),
            false_negatives=(false_negatives,),
            false_positives=(false_positives,),
            true_negatives=(true_negatives,),
        )

    @property
    def calibration(self) -> Reliability:
        found = self._binned(self.confidence, self.favourite == self.truth)
        return Reliability(found["predicted"], found["observed"], found["rows"])

    @property
    def calibration_error(self) -> float:
        """The mean gap between confidence and accuracy, over ten bins of equal width."""
        gaps = self.weights * (self.confidence - (self.favourite == self.truth))
        return float(abs(np.bincount(_bins(self.confidence), gaps)).sum() / self.weights.sum())

    @property
    def reliability(self) -> Table:
        """Predicted against observed: the risk of `positive`, or else as in `calibration`."""
        if len(self.classes) == 2:
            return self._binned(self._risks, self.truth == self.case)
        return self._binned(self.confidence, self.favourite == self.truth)

    @cached_property
    def class_typicality(self) -> Array | None:
        table = self.typicality_table
        return table() if callable(table) else table

    @property
    def typicality(self) -> Array | None:
        """(predictions,): the largest `class_typicality` among classes whose prior is not 0."""
        if self.class_typicality is None:
            return None
        return self.class_typicality[:, self.in_play].max(axis=1)

    @property
    def atypical_share(self) -> float:
        """The share of rows with a `typicality` under 0.01: about 1% or less if the model fits."""
        typicality = self.typicality
        return np.nan if typicality is None else self.design.mean(typicality < ATYPICAL)

    def mistakes(self, most: int = 10) -> list[tuple[Any, Any, Any]]:
        """The commonest mistakes.

        Parameters
        ----------
        most : int, optional
            How many to list.

        Returns
        -------
        list of (true class, predicted class, rows)
        """
        true, predicted = np.nonzero(self.confusion)
        counts = self.confusion[true, predicted] * (true != predicted)
        order = np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))]
        return [
            (self.classes[true[i]], self.classes[predicted[i]], counts[i].item()) for i in order
        ]

    @cached_property
    def _rankings(self) -> dict[int, _Ranking]:
        """By position, those of the classes that have both cases and controls."""
        return {
            k: _Ranking(roc.area(self.design), roc.average_precision)
            for k in range(len(self.classes))
            if (roc := self.roc(k))
        }

    @cached_property
    def _auc(self) -> Estimate:
        """The mean of the classes' areas. Two classes have the same one."""
        areas = [ranking.area for ranking in self._rankings.values()]
        return mean_area(areas).estimate(self.design) if areas else UNKNOWN

    @cached_property
    def _risks(self) -> Array:
        """(predictions,): the probability of the positive class."""
        assert self.log_posterior is not None
        return np.exp(self.log_posterior[:, self.case])

    def _sensitivity(self, is_case: Array, called: Array) -> Estimate:
        return self.design.share(called, among=is_case)

    def _specificity(self, is_case: Array, called: Array) -> Estimate:
        return self.design.share(~called, among=~is_case)

    def _of_positive(self, name: str) -> Any:
        """Return a column of `by_class`; of two classes, only the positive one's entry."""
        values = self.by_class[name]
        if len(self.classes) != 2:
            return values
        return tuple(values[self.case].tolist()) if values.ndim > 1 else float(values[self.case])

    def _accuracy_by(self, positions: Array) -> Array:
        """Return the accuracy of each class's predictions, given the class of each prediction."""
        is_right = self.truth == self.predicted
        hits = np.bincount(positions, self.weights * is_right, len(self.classes))
        totals = np.bincount(positions, self.weights, len(self.classes))
        return hits / np.where(totals > 0, totals, np.nan)

    def _binned(self, stated: Array, happened: Array) -> Table:
        """Return stated probabilities against observed shares, for each bin that has a row."""
        bins = _bins(stated)
        used = np.unique(bins)
        totals = np.bincount(bins, self.weights)[used]
        sums = np.bincount(bins, self.weights * stated)[used]
        observed = np.array([self.design.share(happened, bins == each) for each in used])
        return Table.of(
            predicted=(sums / totals, "predicted", percent),
            **_with_interval("observed", observed),
            rows=(np.bincount(bins)[used], "rows", count),
        )


def _with_interval(name: str, shares: Array) -> dict[str, tuple[Any, ...]]:
    """Return two columns for `Table.of`, from (rows, 3) estimates of shares."""
    return {
        name: (shares[:, 0], name, percent),
        f"{name}_interval": (shares[:, 1:], "95% interval", percent),
    }


def _bins(probabilities: Array) -> Array:
    return (probabilities * _CALIBRATION_BINS).astype(np.int64).clip(max=_CALIBRATION_BINS - 1)
