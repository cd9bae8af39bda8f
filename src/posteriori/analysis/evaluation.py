"""How well a model does on rows that it has not seen."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from posteriori.analysis import printout
from posteriori.analysis.measures import Measures
from posteriori.analysis.tabular import jsonable

_HEADLINE_KEYS = (
    "accuracy",
    "accuracy_interval",
    "log_loss",
    "calibration_error",
    "auc",
    "auc_interval",
    "average_precision",
    "brier",
    "kappa",
    "expected_cost",
    "expected_cost_interval",
)
_DETAIL_KEYS = (
    "recall",
    "precision",
    "sensitivity",
    "sensitivity_interval",
    "specificity",
    "specificity_interval",
    "atypical_share",
)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Evaluation(Measures):
    """Held-out results. `print` shows them all, and `to_dict` gives them ready for JSON.

    Every figure is weighted as the rows are. Intervals are 95% ones that count each group, or
    each row, once. They reflect the number of test rows, not the luck of training.

    Attributes
    ----------
    name, method : str
        The estimator, and how rows were held out.
    classes : ndarray of shape (classes,)
    n_parameters : int
        The median over the folds.
    accuracy, log_loss, brier, kappa, calibration_error, expected_cost : float
    auc, average_precision : float
        Of the `positive` class; with more than two, the mean of each class against the rest.
    sensitivity, specificity : float or ndarray of shape (classes,)
        Of the `positive` class; with more than two, of each against the rest.
    accuracy_interval, auc_interval, expected_cost_interval : tuple of float
    sensitivity_interval, specificity_interval : tuple of float or ndarray of shape (classes, 2)
    recall, precision : ndarray of shape (classes,)
    confusion : ndarray of shape (classes, classes)
    by_class, thresholds, reliability : Table
    calibration : Reliability
        `confidence`, `accuracy` and `rows` in each of ten bins that has a row.
    comparison : dict of str to Evaluation
    rows, truth, predicted : ndarray of shape (predictions,)
        The position of each prediction's row in X, and of its two classes in `classes`.
    log_posterior : ndarray of shape (predictions, classes)
        None past 33 million cells with over 32 classes. AUC and average precision are then NaN.
    class_typicality : ndarray of shape (predictions, classes)
        Each row's p-value for each class, from the model that did not see it. With `cv="loo"`
        this is the jackknifed membership table. It is None for models of counts, for the models
        of `comparison`, where `log_posterior` is, and where it would take over 1,000 refits.

    Examples
    --------
    >>> import posteriori
    >>> X, y = posteriori.datasets.two_classes()
    >>> result = posteriori.evaluate(posteriori.GaussianNB(), X, y)
    >>> round(result.accuracy, 2), len(result.at_thresholds([0.1, 0.5])["sensitivity"])
    (0.96, 2)
    """

    _compare: Callable[["Evaluation"], dict[str, "Evaluation"]] | None = None

    @cached_property
    def comparison(self) -> dict[str, "Evaluation"]:
        """The "full", "shared", "naive" and "tuned" models on the same folds, fitted on first use.

        It is empty for a model that was not refitted, and for the discrete naive Bayes models.
        """
        return self._compare(self) if self._compare else {}

    def to_frame(self, table: str = "measures") -> Any:
        """One of the printed tables, unrounded, as a pandas data frame.

        Parameters
        ----------
        table : {"measures", "classes", "confusion", "thresholds", "reliability", "comparison"}

        Returns
        -------
        pandas.DataFrame
        """
        match table:
            case "measures":
                found = printout.measures(self)
            case "classes":
                found = self.by_class
            case "confusion":
                found = printout.confusion(self)
            case "thresholds":
                found = self.thresholds or self.at_thresholds(0.5)  # That says why there are none.
            case "reliability":
                found = self.reliability
            case "comparison":
                found = printout.comparison(self, self.comparison)
            case _:
                raise ValueError(
                    "table must be one of measures, classes, confusion, thresholds, reliability, "
                    f"comparison, not {table!r}."
                )
        return found.to_frame()

    def to_dict(self) -> dict[str, Any]:
        """Every figure, ready for JSON.

        Returns
        -------
        dict
            Lists follow `classes`, and None stands for NaN.
        """
        return self._headline() | {
            "method": self.method,
            "n_rows": self.n_rows,
            "n_groups": None if self.design.groups is None else self.design.count(),
            "classes": self.classes.tolist(),
            "positive": self.positive,
            **{key: jsonable(getattr(self, key)) for key in _DETAIL_KEYS},
            "confusion": self.confusion.tolist(),
            "thresholds": self.thresholds and self.thresholds.to_dict(),
            "calibration": {key: each.tolist() for key, each in self.calibration._asdict().items()},
            "comparison": {key: each._headline() for key, each in self.comparison.items()},
        }

    def __repr__(self) -> str:
        figures = f"accuracy {self.accuracy:.4f}, log loss {self.log_loss:.4f}"
        return f"<Evaluation of {self.name}: {figures}>"

    def __str__(self) -> str:
        return printout.text(self, self.comparison)

    def _headline(self) -> dict[str, Any]:
        """Return the figures that are also given for each model of the comparison."""
        figures = {key: jsonable(getattr(self, key)) for key in _HEADLINE_KEYS}
        return {"model": self.name, "n_parameters": self.n_parameters} | figures
