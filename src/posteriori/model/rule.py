"""The user's part of Bayes' rule: prior probabilities, and the costs of mistakes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from posteriori.model.wording import listing
from posteriori.tables.batch import Array
from posteriori.tables.levels import locate

_PRIOR_SUM_TOLERANCE = 1e-6  # Enough for priors that were held in float32.
MOST_CLASSES_LISTED = 20  # In an error message.


@dataclass(frozen=True)
class DecisionRule:
    """Priors and costs.

    Both are kept as they were given, by label or in class order, since more classes may yet arrive.
    """

    priors: dict[Any, float] | list[float] | None = None
    costs: dict[Any, dict[Any, float]] | list[list[float]] | None = None

    @staticmethod
    def of(priors: Any = None, costs: Any = None) -> "DecisionRule":
        """Return a rule with checked copies of mappings, sequences, series or frames."""
        return DecisionRule(
            None if priors is None else _read_priors(priors),
            None if costs is None else _read_costs(costs),
        )

    def check(self, classes: Array, weights: Array) -> None:
        """Raise `ValueError` unless the rule suits these classes, which are all that there are."""
        self.prior_vector(classes, weights)
        self.cost_matrix(classes)
        if isinstance(self.priors, dict):
            _check_labels(self.priors, classes, "priors")
        if isinstance(self.costs, dict):
            labels = set(self.costs)
            for line in self.costs.values():
                if isinstance(line, dict):
                    labels.update(line)
            _check_labels(labels, classes, "costs")

    def with_classes(self, classes: Array, kept: Array, labels: Array) -> "DecisionRule":
        """Return it for only the classes at `kept`, under new labels. Priors keep their ratios."""
        names = labels.tolist()

        def by_name(values: list[Any]) -> dict[Any, Any]:
            return dict(zip(names, values, strict=True))

        priors = None
        if self.priors is not None:
            shares = _in_class_order(self.priors, classes, np.zeros(len(classes)), "priors")[kept]
            if not shares.any():
                raise ValueError("The priors give probability 0 to every class that is kept.")
            priors = by_name((shares / shares.sum()).tolist())
        costs = None
        matrix = self.cost_matrix(classes)
        if matrix is not None:
            costs = by_name([by_name(line) for line in matrix[np.ix_(kept, kept)].tolist()])
        return DecisionRule(priors, costs)

    def prior_vector(self, classes: Array, weights: Array) -> Array:
        """Return the (classes,) priors: those given, or else the classes' shares of the weight.

        A class without rows has no density, so its prior is 0 whatever was given.
        """
        if self.priors is None:
            return weights / weights.sum()
        priors = _in_class_order(self.priors, classes, np.full(len(classes), np.nan), "priors")
        is_left_out = np.isnan(priors) & (weights > 0)
        if is_left_out.any():
            raise ValueError(
                f"The priors give no probability for class {listing(classes[is_left_out])}."
            )
        priors[weights == 0] = 0.0
        if not priors.any():
            raise ValueError("The priors give probability 0 to every class that has rows.")
        return priors / priors.sum()

    def cost_matrix(self, classes: Array) -> Array | None:
        """Return the (true, predicted) costs, if there are any.

        A pair that a mapping leaves out costs 1, or 0 if the prediction is right.
        """
        if self.costs is None:
            return None
        matrix = 1.0 - np.eye(len(classes))
        for k, line in _with_positions(self.costs, classes, "costs"):
            matrix[k] = _in_class_order(line, classes, matrix[k], "costs")
        return matrix


def _read_priors(given: Any) -> Any:
    priors = _read_numbers(given, "priors")
    values = list(priors.values()) if isinstance(priors, dict) else priors
    if min(values, default=0) < 0:
        raise ValueError(f"Priors must be non-negative, and {min(values)} is negative.")
    if abs(sum(values) - 1) > _PRIOR_SUM_TOLERANCE:
        raise ValueError(f"The sum of the priors should be 1, not {sum(values):.7g}.")
    return priors


def _read_costs(given: Any) -> Any:
    if hasattr(given, "iterrows"):  # A data frame's `items` would be its columns.
        given = dict(given.iterrows())
    if hasattr(given, "items"):
        return {_plain(true): _read_numbers(line, "costs") for true, line in given.items()}
    if not np.iterable(given):
        raise ValueError("costs must be a square table: costs[true][predicted].")
    return [_read_numbers(line, "costs") for line in given]


def _read_numbers(given: Any, what: str) -> dict[Any, float] | list[float]:
    """Return a mapping or a series as a dict of finite floats, and a sequence as a list of them."""
    is_mapping = hasattr(given, "items")
    entries = [value for _, value in given.items()] if is_mapping else given
    try:
        values = np.array(entries, np.float64)
    except (TypeError, ValueError):
        values = None
    if values is None or values.ndim != 1:
        raise ValueError(f"The {what} must be numbers, by label or in class order, not {given!r}.")
    if not np.isfinite(values).all():
        raise ValueError(f"The {what} contain NaN or infinity.")
    numbers: list[float] = values.tolist()
    if not is_mapping:
        return numbers
    labels = [_plain(label) for label, _ in given.items()]
    return dict(zip(labels, numbers, strict=True))


def _plain(label: Any) -> Any:
    """Return a NumPy scalar as a Python one, and any other label as it is."""
    return label.item() if isinstance(label, np.generic) else label


def _check_labels(labels: Iterable[Any], classes: Array, what: str) -> None:
    """Raise `ValueError` if a label is not among the classes."""
    unknown = [label for label in labels if locate(classes, np.array([label], object))[0] < 0]
    if unknown:
        raise ValueError(
            f"The {what} name {listing(unknown)}, "
            f"but the classes are {listing(classes, MOST_CLASSES_LISTED)}."
        )


def _with_positions(given: Any, classes: Array, what: str) -> list[tuple[int, Any]]:
    """Return each entry of a dict or a list with its class's position. Other labels are skipped."""
    if isinstance(given, dict):
        positions = locate(classes, np.array(list(given), object)).tolist()
        return [(k, value) for k, value in zip(positions, given.values(), strict=True) if k >= 0]
    if len(given) != len(classes):
        raise ValueError(
            f"Number of {what} must match number of classes, but there are {len(given)} for "
            f"{len(classes)}: {listing(classes, MOST_CLASSES_LISTED)}. "
            "Give them by label if more are to come."
        )
    return list(enumerate(given))


def _in_class_order(given: Any, classes: Array, defaults: Array, what: str) -> Array:
    """Return a number for each class: the one that is given, or else its default."""
    values = defaults.copy()
    for k, value in _with_positions(given, classes, what):
        values[k] = value
    return values
