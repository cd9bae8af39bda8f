"""How well a model does on rows that it has not seen."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from posteriori.analysis.wording import percent, plain, table
from posteriori.model.blocks.base import counted
from posteriori.tables.batch import Array

# The least log-probability that counts, so that one impossible row cannot make a mean infinite.
LOG_FLOOR = float(np.log(np.finfo(float).eps))
_Z = 1.959963984540054  # For 95%.
_BINS = 10
_MOST_CLASSES, _MOST_IN_MATRIX, _MOST_MISTAKES = 50, 12, 10


class Reliability(NamedTuple):
    """Rows grouped by the probability of their most probable class. Empty bins are left out."""

    confidence: Array  # (bins,): the mean of that probability.
    accuracy: Array  # (bins,): how often that class was right.
    rows: Array  # (bins,)


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """Held-out results. `print` shows them all, and `to_dict` gives them ready for JSON."""

    name: str  # Of the estimator.
    method: str  # How rows were held out, in words.
    n_parameters: int  # Over folds, the median.
    classes: Array
    truth: Array  # (rows,) positions in `classes`
    weights: Array  # (rows,): 1, except where they restore the class shares of a sampled file.
    predicted: Array  # (rows,) positions, after any costs
    favourite: Array  # (rows,) positions of the most probable class
    confidence: Array  # (rows,): its probability.
    log_truth: Array  # (rows,): the log-probability of the true class.
    _compare: Callable[["Evaluation"], dict[str, "Evaluation"]] | None = field(
        default=None, kw_only=True
    )

    @property
    def accuracy(self) -> float:
        return float(np.average(self.truth == self.predicted, weights=self.weights))

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        """Wilson's 95% interval."""
        low, high = wilson(self.accuracy, self.weights.sum() ** 2 / (self.weights**2).sum())
        return float(low), float(high)

    @property
    def losses(self) -> Array:
        """(rows,): minus the log-probability of the true class, at most 36."""
        return 0.0 - self.log_truth.clip(LOG_FLOOR)

    @property
    def log_loss(self) -> float:
        return float(np.average(self.losses, weights=self.weights))

    @cached_property
    def confusion(self) -> Array:
        """(true, predicted) counts of rows."""
        count = len(self.classes)
        return np.bincount(self.truth * count + self.predicted, None, count**2).reshape(count, -1)

    @property
    def recall(self) -> Array:
        """(classes,): the share of a class's rows that were found; NaN if it has none."""
        return self._right_among(self.truth)

    @property
    def precision(self) -> Array:
        """(classes,): the share of a class's predictions that were right; NaN if it has none."""
        return self._right_among(self.predicted)

    @property
    def calibration(self) -> Reliability:
        return self._binned()[0]

    @property
    def calibration_error(self) -> float:
        """The mean gap between confidence and accuracy, over ten bins of equal width."""
        bins, mass = self._binned()
        return float(np.average(np.abs(bins.confidence - bins.accuracy), weights=mass))

    @cached_property
    def comparison(self) -> dict[str, "Evaluation"]:
        """The "full", "shared", "naive" and "tuned" models on the same folds, fitted on first use.

        It is empty for a model that was not refitted, and for the discrete naive Bayes models.
        """
        return self._compare(self) if self._compare else {}

    def mistakes(self, most: int = _MOST_MISTAKES) -> list[tuple[Any, Any, int]]:
        """The commonest (true class, predicted class, rows)."""
        true, predicted = np.nonzero(self.confusion)
        counts = self.confusion[true, predicted] * (true != predicted)
        order = np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))]
        return [(self.classes[true[i]], self.classes[predicted[i]], int(counts[i])) for i in order]

    def to_dict(self) -> dict[str, Any]:
        """Lists follow `classes`, and None stands for NaN."""
        return self._headline() | {
            "method": self.method,
            "n_rows": len(self.truth),
            "classes": self.classes.tolist(),
            "recall": [None if np.isnan(each) else each for each in self.recall.tolist()],
            "precision": [None if np.isnan(each) else each for each in self.precision.tolist()],
            "confusion": self.confusion.tolist(),
            "calibration": {key: each.tolist() for key, each in self.calibration._asdict().items()},
            "comparison": {key: each._headline() for key, each in self.comparison.items()},
        }

    def __repr__(self) -> str:
        figures = f"accuracy {self.accuracy:.4f}, log loss {self.log_loss:.4f}"
        return f"<Evaluation of {self.name}: {figures}>"

    def __str__(self) -> str:
        low, high = map(percent, self.accuracy_interval)
        headline = [
            ["accuracy", percent(self.accuracy), f"95% interval {low} to {high}"],
            ["log loss", f"{self.log_loss:.4f}", ""],
            ["calibration error", percent(self.calibration_error), ""],
            ["parameters", f"{self.n_parameters:,}", ""],
        ]
        title = f"{self.name}: {counted(len(self.truth), 'row')}, {self.method}"
        parts = [title, table(headline, left=(0, 2)), self._by_class(), self._confused()]
        return "\n\n".join(filter(None, [*parts, self._side_by_side()]))

    def _right_among(self, groups: Array) -> Array:
        right, count = self.truth == self.predicted, len(self.classes)
        hits, mass = (np.bincount(groups, self.weights * each, count) for each in (right, 1))
        return hits / np.where(mass > 0, mass, np.nan)

    def _binned(self) -> tuple[Reliability, Array]:
        confidence, right = self.confidence, self.favourite == self.truth
        bins = (confidence * _BINS).astype(np.int64).clip(max=_BINS - 1)
        rows = np.bincount(bins)
        mass, *sums = (
            np.bincount(bins, self.weights * x)[rows > 0] for x in (1, confidence, right)
        )
        return Reliability(sums[0] / mass, sums[1] / mass, rows[rows > 0]), mass

    def _headline(self) -> dict[str, Any]:
        return {
            "model": self.name,
            "n_parameters": self.n_parameters,
            "accuracy": self.accuracy,
            "accuracy_interval": list(self.accuracy_interval),
            "log_loss": self.log_loss,
            "calibration_error": self.calibration_error,
        }

    def _by_class(self) -> str:
        sizes, recall, precision = self.confusion.sum(axis=1), self.recall, self.precision
        lines = [["class", "rows", "recall", "precision"]] + [
            [plain(self.classes[k]), f"{sizes[k]:,}", percent(recall[k]), percent(precision[k])]
            for k in np.sort(np.argsort(recall, kind="stable")[:_MOST_CLASSES])
        ]
        hidden = len(self.classes) - _MOST_CLASSES
        return table(lines) + (f"\nand {hidden:,} more, with no lower recall" if hidden > 0 else "")

    def _confused(self) -> str:
        if len(self.classes) > _MOST_IN_MATRIX:
            lines = [[plain(a), plain(b), f"{count:,}"] for a, b, count in self.mistakes()]
            return table([["commonest mistakes", "taken for", "rows"], *lines], left=(0, 1))
        lines = [
            [plain(label), *(f"{count:,}" for count in counts)]
            for label, counts in zip(self.classes, self.confusion, strict=True)
        ]
        return table([["true \\ predicted", *(plain(each, 14) for each in self.classes)], *lines])

    def _side_by_side(self) -> str:
        header = ["model", "accuracy", "95% interval", "log loss", "calibration", "parameters"]
        lines = [
            [
                family,
                percent(each.accuracy),
                " to ".join(map(percent, each.accuracy_interval)),
                f"{each.log_loss:.4f}",
                percent(each.calibration_error),
                f"{each.n_parameters:,}",
            ]
            for family, each in self.comparison.items()
        ]
        return table([header, *lines]) if lines else ""


def wilson(share: Array, count: Array) -> tuple[Array, Array]:
    """The 95% interval for a share of `count` rows."""
    pull = _Z**2 / count
    middle = (share + pull / 2) / (1 + pull)
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return np.where(share > 0, middle - half, 0.0), np.where(share < 1, middle + half, 1.0)
