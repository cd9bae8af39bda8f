"""How errors fall as training rows arrive."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from posteriori.analysis.tabular import Table, Tabular
from posteriori.analysis.task import Task, by_class
from posteriori.analysis.wording import amount, percent
from posteriori.model import prediction
from posteriori.model.model import Model
from posteriori.model.specification import Search
from posteriori.tables.batch import Array

_MOST_TRAINED = 10_000  # By default. Most curves are flat by then.
_MOST_TESTED = 20_000  # So many rows measure an error rate to within a point.
_STEPS = 14
_REPEATS = 20
_TUNED_REPEATS = 4  # Fewer, since each fit of a tuned model is a search.


@dataclass(frozen=True, repr=False, eq=False)
class LearningCurve(Tabular):
    """At each size, a model is fitted on the first rows of each class and tested on the rest.

    Attributes
    ----------
    classes : ndarray of shape (classes,)
    trained : ndarray of shape (sizes, classes)
        The rows fitted on.
    tested, wrong : ndarray of shape (repeats, sizes, classes)
        The rows tested on, and those of them that were missed, counted by any weights.
    cost : ndarray of shape (repeats, sizes)
        The mean cost of a tested row; None if the model has no costs.

    Examples
    --------
    >>> import posteriori
    >>> X, y = posteriori.datasets.two_classes()
    >>> posteriori.learning_curve(posteriori.GaussianNB(), X, y, sizes=[9, 90]).error.shape
    (20, 2)
    """

    classes: Array
    trained: Array
    tested: Array
    wrong: Array
    cost: Array | None = None

    @property
    def sizes(self) -> Array:
        """(sizes,): the training rows of all classes."""
        return self.trained.sum(axis=1)

    @property
    def error(self) -> Array:
        """(repeats, sizes): the share of all tested rows that were missed."""
        return self.wrong.sum(axis=2) / self.tested.sum(axis=2)

    @property
    def class_error(self) -> Array:
        """(repeats, sizes, classes); NaN where a class has no row left to test."""
        return self.wrong / np.where(self.tested > 0, self.tested, np.nan)

    @property
    def table(self) -> Table:
        errors = self.error.mean(axis=0)
        costs = {} if self.cost is None else {"cost": (self.cost.mean(axis=0), "cost", amount)}
        return Table.of(
            rows=(self.sizes, "rows", "{:,}"), error=(errors, "error", percent), **costs
        )


def learning_curve(
    task: Task,
    sizes: Any = None,
    repeats: int | None = None,
    shuffle: bool = True,
    random_state: Any = 0,
) -> LearningCurve:
    """Return the curve. Without `shuffle` the rows keep their order, and there is one repeat.

    Groups arrive one after another, and only those with no row yet are tested on. A size that
    leaves no group is dropped.
    """
    repeats = _checked_repeats(task, repeats, shuffle)
    random = np.random.default_rng(random_state) if shuffle else None
    trained = quotas(task, sizes)
    # In a large table, every class's test rows are thinned alike.
    most_tested = np.ceil(task.sizes * min(_MOST_TESTED / len(task.batch), 1)).astype(np.int64)
    test_counts = np.minimum(task.sizes - trained, most_tested)
    class_ends = task.sizes.cumsum()
    class_starts = class_ends - task.sizes
    groups = task.batch.groups
    costs = task.rule.cost_matrix(task.classes)

    count_type = np.int64 if task.batch.weights is None else np.float64
    tested = np.zeros((repeats, *trained.shape), count_type)
    wrong = np.zeros_like(tested)
    cost = np.zeros((repeats, len(trained)))
    for repeat in range(repeats):
        order = _arrivals(task, random)
        for step, (n_first, n_last) in enumerate(zip(trained, test_counts, strict=True)):
            seen = order[_ranges(class_starts, n_first)]
            held = order[_ranges(class_ends - n_last, n_last)]
            if groups is not None:
                held = held[~np.isin(groups[held], groups[seen])]
            if not len(held):
                continue
            model, rows = task.fold(seen, held)
            decided = prediction.decisions(model, rows)
            truth = task.truth[held]
            tested[repeat, step] = _class_totals(task, held)
            wrong[repeat, step] = _class_totals(task, held[decided != truth])
            if costs is not None:
                cost[repeat, step] = np.average(costs[truth, decided], weights=rows.weights)

    usable = tested.any(axis=2).all(axis=0)
    if not usable.any():
        raise ValueError("Fitting on these sizes leaves no group to test on.")
    return LearningCurve(
        classes=task.classes,
        trained=trained[usable],
        tested=tested[:, usable],
        wrong=wrong[:, usable],
        cost=None if costs is None else cost[:, usable],
    )


def _checked_repeats(task: Task, repeats: int | None, shuffle: bool) -> int:
    """Return the number of repeats that was asked for, or the default."""
    if repeats is None:
        if not shuffle:
            return 1
        return _TUNED_REPEATS if isinstance(task.specification, Search) else _REPEATS
    if not isinstance(repeats, int | np.integer) or repeats < 1 or (repeats > 1 and not shuffle):
        raise ValueError(f"repeats must be 1 or more, and 1 without shuffle, not {repeats!r}.")
    return repeats


def _class_totals(task: Task, rows: Array) -> Array:
    """Return the number, or the weight, of these rows in each class."""
    weights = None if task.batch.weights is None else task.batch.weights[rows]
    return np.bincount(task.truth[rows], weights, len(task.classes))


def _arrivals(task: Task, random: np.random.Generator | None) -> Array:
    """Return positions of rows, class after class, and within each group after group."""
    if task.batch.groups is None:
        return by_class(task.truth, random)
    _, firsts, groups = np.unique(task.batch.groups, return_index=True, return_inverse=True)
    turns = firsts if random is None else random.permutation(len(firsts))
    return np.lexsort((turns[groups], task.truth))


def growing(task: Task, order: Array, trained: Array) -> Iterator[tuple[Model, Array]]:
    """Yield, at each size, the model of the first rows of each class in `order`, and those rows."""
    class_starts = task.sizes.cumsum() - task.sizes
    for counts in trained:
        rows = order[_ranges(class_starts, counts)]
        yield task.fit(rows), rows


def quotas(task: Task, sizes: Any = None, steps: int = _STEPS) -> Array:
    """Return (sizes, classes): each total split by the class shares, with a row of every class."""
    n_rows = len(task.batch)
    totals = _default_sizes(task, steps) if sizes is None else np.asarray(sizes)
    if totals.ndim != 1 or totals.dtype.kind not in "iu" or not len(totals) or totals.min() < 1:
        raise ValueError(f"sizes must be a list of numbers of rows, not {sizes!r}.")
    trained = (totals[:, None] * task.sizes / n_rows).round().astype(np.int64).clip(1)
    if (trained >= task.sizes).all(axis=1).any():
        raise ValueError(f"Fitting on {totals.max():,} of {n_rows:,} rows leaves none to test on.")
    return np.unique(trained, axis=0)


def _default_sizes(task: Task, steps: int) -> Array:
    """Return sizes in equal ratios, from three rows a class to four fifths of the table."""
    n_classes = len(task.classes)
    limit = max(_MOST_TRAINED, 10 * n_classes)
    largest = max(min(int(0.8 * len(task.batch)), limit), 1)
    smallest = min(3 * n_classes, largest)
    return np.geomspace(smallest, largest, steps).round().astype(np.int64)


def _ranges(starts: Array, counts: Array) -> Array:
    """Return `range(start, start + count)` for each pair, joined."""
    offsets = counts.cumsum() - counts
    return np.arange(counts.sum()) + (starts - offsets).repeat(counts)
