"""Which rows are fitted on, and which are held out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from posteriori.analysis.task import Task, by_class
from posteriori.model.wording import counted
from posteriori.tables.batch import Array

LEAVE_ONE_OUT = "loo"

# Positions to fit on, and positions to hold out. None stands for all the other rows, so that
# many folds take no more memory than few.
Part = tuple[Array | None, Array]


@dataclass(frozen=True)
class Splits:
    """It yields positions to fit on and to hold out. Rows without weight are in neither."""

    method: str  # In words.
    rows: Array  # Those with weight.
    parts: list[Part]
    is_exhaustive: bool = False  # Whether each row, or group, is held out alone.
    is_given: bool = False  # Whether the user chose the folds, as with a splitter.

    def __len__(self) -> int:
        return len(self.parts)

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        for seen, held in self.parts:
            yield _others(self.rows, held) if seen is None else seen, held

    @property
    def held(self) -> Array:
        """The rows of all folds, one fold after another."""
        return np.concatenate([held for _, held in self.parts])

    @property
    def is_complementary(self) -> bool:
        """Whether there are several folds, each fitted on all the rows that it does not test."""
        return len(self.parts) > 1 and all(seen is None for seen, _ in self.parts)


def split(task: Task, cv: Any = 5, seed: int = 0) -> Splits:
    """Return the splits for a number of stratified folds, "loo", or (train, test) positions."""
    batch = task.batch
    rows = np.arange(len(batch)) if batch.weights is None else np.flatnonzero(batch.weights)
    if np.iterable(cv) and not isinstance(cv, str):
        return _given(task, rows, cv)
    is_exhaustive = isinstance(cv, str) and cv == LEAVE_ONE_OUT
    if not is_exhaustive and (not isinstance(cv, int | np.integer) or cv < 2):
        raise ValueError(
            f'cv must be a number of folds, 2 or more, "{LEAVE_ONE_OUT}" or a splitter, not {cv!r}.'
        )
    distinct, units = np.unique(_units(task)[rows], return_inverse=True)
    if len(distinct) < 2:
        unit_name = "rows" if batch.groups is None else "groups"
        raise ValueError(f"Holding rows out needs at least 2 {unit_name}.")
    if is_exhaustive:
        return Splits(_leave_one_out_name(task), rows, _parts(rows, units), is_exhaustive=True)
    # The units are lined up class after class, and dealt out to the folds in turn.
    n_folds = min(int(cv), len(distinct))
    order = by_class(_rarest_class(task.truth[rows], units), np.random.default_rng(seed))
    folds = np.argsort(order)[units] % n_folds
    return Splits(_by_group(task, f"{n_folds}-fold cross-validation"), rows, _parts(rows, folds))


def _units(task: Task) -> Array:
    """Return each row's group, or else its position."""
    return np.arange(len(task.batch)) if task.batch.groups is None else task.batch.groups


def _others(rows: Array, held: Array) -> Array:
    return rows[~np.isin(rows, held)]


def _parts(rows: Array, folds: Array) -> list[Part]:
    """Return a part for each fold, given the fold of each row."""
    ends = np.bincount(folds).cumsum()
    members = np.split(rows[np.argsort(folds, kind="stable")], ends[:-1])
    return [(None, held) for held in members]


def _leave_one_out_name(task: Task) -> str:
    return "leave-one-out" if task.batch.groups is None else "leave-one-group-out"


def _by_group(task: Task, method: str) -> str:
    return method if task.batch.groups is None else f"{method} by group"


def _rarest_class(truth: Array, units: Array) -> Array:
    """Return the rarest class in each unit, which most needs spreading over the folds."""
    class_sizes = np.bincount(truth)[truth]
    order = np.lexsort((truth, class_sizes, units))
    _, firsts = np.unique(units[order], return_index=True)
    return truth[order[firsts]]


def _given(task: Task, rows: Array, pairs: Iterable[Any]) -> Splits:
    """Return the user's (train, test) positions as splits."""
    has_weight = np.isin(np.arange(len(task.batch)), rows)
    parts: list[Part] = []
    for pair in pairs:
        seen, held = _checked_pair(pair, has_weight, task.batch.groups)
        if len(held):
            is_complement = np.array_equal(seen, _others(rows, held))
            parts.append((None if is_complement else seen, held))
    if not parts:
        raise ValueError("cv holds out no rows.")
    splits = Splits(_by_group(task, counted(len(parts), "split")), rows, parts, is_given=True)
    if not np.array_equal(np.sort(splits.held), rows):
        return splits
    if splits.is_complementary and len(parts) == len(np.unique(_units(task)[rows])):
        return Splits(_leave_one_out_name(task), rows, parts, is_exhaustive=True, is_given=True)
    method = _by_group(task, f"{len(parts)}-fold cross-validation")
    return Splits(method, rows, parts, is_given=True)


def _checked_pair(pair: Any, has_weight: Array, groups: Array | None) -> tuple[Array, Array]:
    """Return the positions of a split's rows that have weight, or raise if it is not sound."""
    positions = np.arange(len(has_weight))
    try:
        seen, held = (positions[each][has_weight[each]] for each in map(np.asarray, pair))
    except (IndexError, TypeError, ValueError):
        raise ValueError(
            f"cv must give pairs of (train, test) positions among the {len(positions):,} rows."
        ) from None
    if not len(seen) or np.isin(held, seen).any():
        raise ValueError("Each split of cv needs rows to fit on, other than those it tests.")
    if groups is not None and np.isin(groups[held], groups[seen]).any():
        raise ValueError(
            "cv puts rows of one group on both sides of a split. Give a number of folds, or a "
            "splitter for groups such as StratifiedGroupKFold."
        )
    return seen, held
