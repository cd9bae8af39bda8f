"""The user's part of Bayes' rule: prior probabilities, and the costs of mistakes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from posteriori.model.blocks.base import listing
from posteriori.tables.batch import Array
from posteriori.tables.levels import locate


@dataclass(frozen=True)
class DecisionRule:
    """Both are kept as given, by label or in class order, since more classes may yet arrive."""

    priors: dict[Any, float] | list[float] | None = None
    costs: dict[Any, dict[Any, float]] | list[list[float]] | None = None

    @staticmethod
    def of(priors: Any = None, costs: Any = None) -> "DecisionRule":
        """Check and copy mappings, sequences, series and frames."""
        if priors is not None:
            priors = _numbers(priors, "priors")
            total = sum(priors.values() if isinstance(priors, dict) else priors)
            if abs(total - 1) > 1e-6:
                raise ValueError(f"The sum of the priors should be 1, not {total:.7g}.")
        if hasattr(costs, "iterrows"):
            costs = dict(costs.iterrows())
        if hasattr(costs, "items"):
            costs = {_plain(true): _numbers(line, "costs") for true, line in costs.items()}
        elif costs is not None:
            if not np.iterable(costs):
                raise ValueError("costs must be a square table: costs[true][predicted].")
            costs = [_numbers(line, "costs") for line in costs]
        return DecisionRule(priors, costs)

    def check(self, classes: Array, weights: Array) -> None:
        """Once all classes are known, a label that is not among them is a mistake."""
        self.prior_vector(classes, weights)
        self.cost_matrix(classes)
        named: dict[str, list[Any]] = {}
        if isinstance(self.priors, dict):
            named["priors"] = list(self.priors)
        if isinstance(self.costs, dict):
            lines = [line for line in self.costs.values() if isinstance(line, dict)]
            named["costs"] = list({*self.costs, *(label for line in lines for label in line)})
        for what, labels in named.items():
            unknown = [label for label in labels if _position(classes, label) < 0]
            if unknown:
                raise ValueError(
                    f"The {what} name {listing(unknown)}, "
                    f"but the classes are {listing(classes, 20)}."
                )

    def with_classes(self, classes: Array, kept: Array, labels: Array) -> "DecisionRule":
        """Return it for only the classes at `kept`, under new labels. Priors keep their ratios."""
        names = labels.tolist()
        priors: dict[Any, float] | None = None
        if self.priors is not None:
            shares = _in_order(self.priors, classes, np.zeros(len(classes)), "priors")[kept]
            if not shares.any():
                raise ValueError("The priors give probability 0 to every class that is kept.")
            priors = dict(zip(names, (shares / shares.sum()).tolist(), strict=True))
        costs = None
        if (matrix := self.cost_matrix(classes)) is not None:
            lines = zip(names, matrix[np.ix_(kept, kept)].tolist(), strict=True)
            costs = {name: dict(zip(names, line, strict=True)) for name, line in lines}
        return DecisionRule(priors, costs)

    def prior_vector(self, classes: Array, weights: Array) -> Array:
        """(classes,). A class without rows has no density, so its prior is 0 whatever was given."""
        if self.priors is None:
            return weights / weights.sum()
        priors = _in_order(self.priors, classes, np.full(len(classes), np.nan), "priors")
        if np.isnan(priors[weights > 0]).any():
            absent = classes[np.isnan(priors) & (weights > 0)]
            raise ValueError(f"The priors give no probability for class {listing(absent)}.")
        priors[weights == 0] = 0.0
        if not priors.any():
            raise ValueError("The priors give probability 0 to every class that has rows.")
        return priors / priors.sum()

    def cost_matrix(self, classes: Array) -> Array | None:
        """(true, predicted). A pair that a mapping leaves out costs 1, or 0 when it is right."""
        if self.costs is None:
            return None
        matrix = 1.0 - np.eye(len(classes))
        for k, line in _by_position(self.costs, classes, "costs"):
            matrix[k] = _in_order(line, classes, matrix[k], "costs")
        return matrix


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label


def _numbers(given: Any, what: str) -> Any:
    labels = [_plain(label) for label, _ in given.items()] if hasattr(given, "items") else None
    try:
        values = np.array(given if labels is None else [v for _, v in given.items()], np.float64)
    except (TypeError, ValueError):
        values = np.empty(())
    if values.ndim != 1:
        raise ValueError(f"The {what} must be numbers, by label or in class order, not {given!r}.")
    if not np.isfinite(values).all():
        raise ValueError(f"The {what} contain NaN or infinity.")
    if what == "priors" and (values < 0).any():
        raise ValueError(f"Priors must be non-negative, and {values.min()} is negative.")
    return values.tolist() if labels is None else dict(zip(labels, values.tolist(), strict=True))


def _position(classes: Array, label: Any) -> int:
    return int(locate(classes, np.array([label], object))[0])


def _by_position(given: Any, classes: Array, what: str) -> list[tuple[int, Any]]:
    if isinstance(given, dict):
        positions = locate(classes, np.array(list(given), object)).tolist()
        return [(k, value) for k, value in zip(positions, given.values(), strict=True) if k >= 0]
    if len(given) != len(classes):
        raise ValueError(
            f"Number of {what} must match number of classes, but there are {len(given)} for "
            f"{len(classes)}: {listing(classes, 20)}. Give them by label if more are to come."
        )
    return list(enumerate(given))


def _in_order(given: Any, classes: Array, values: Array, what: str) -> Array:
    for k, value in _by_position(given, classes, what):
        values[k] = value
    return values
