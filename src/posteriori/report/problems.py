"""What may be wrong with the data."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from posteriori.analysis.task import Task, by_class
from posteriori.analysis.wording import number, percent
from posteriori.files.loading import GROUPS, WEIGHTS
from posteriori.kernels.compiler import as_rows
from posteriori.model.wording import counted
from posteriori.report.study import Study
from posteriori.report.verdict import named, quoted
from posteriori.tables.batch import Array
from posteriori.tables.schema import Kind
from posteriori.training.tuning.hashing import comparable_cells

_SMALL_CLASS = 10  # Rows. With fewer, the interval of a class's recall is about 30 points or more.
_LOPSIDED = 10  # At this ratio of two classes' sizes, accuracy says little of the smaller.
_ROWS_A_LEVEL = 5  # With fewer, as in an identifier, a level has one class by chance.
_WILD_WIDTHS = 10  # An extreme value is so many widths of its column's middle 90% beyond that.
_MOST_NAMED = 5

Problem = tuple[str, str]  # A title and sentences.


def problems(study: Study) -> list[Problem]:
    """Return the problems, the gravest first."""
    task = study.task
    numbers = as_rows(task.batch.numeric[:])
    return [
        *_giveaways(task, numbers),
        *_repeats(study.whole),
        *_wild_values(task, numbers),
        *_small_classes(study),
        *_gaps(task, numbers),
        *_constants(task, numbers),
        *(("How the model was fitted", warning) for warning in study.model.warnings()),
        *_columns_left_out(study.whole),
    ]


def _some(parts: list[str]) -> str:
    """Return the first few parts with commas between, and the number of the others."""
    text = ", ".join(parts[:_MOST_NAMED])
    if len(parts) > _MOST_NAMED:
        text += f" and {len(parts) - _MOST_NAMED:,} more"
    return text


def _giveaways(task: Task, numbers: Array) -> Iterator[Problem]:
    """Yield a problem if there are columns in which no two classes overlap."""
    if np.median(task.sizes) < _SMALL_CLASS:
        return
    found = _numeric_giveaways(task, numbers) + _categorical_giveaways(task)
    if found:
        yield (
            "Possible leak",
            f"The class can be read off {named(found)} alone, without error. If that is only known "
            "once the class is, the figures here are too good: leave it out with --ignore.",
        )


def _numeric_giveaways(task: Task, numbers: Array) -> list[str]:
    """Return the columns in which each class's range begins after the one before it has ended."""
    in_class_order = numbers[by_class(task.truth, None)]
    class_starts = task.sizes.cumsum() - task.sizes
    lows = np.sort(np.fmin.reduceat(in_class_order, class_starts), axis=0)
    highs = np.sort(np.fmax.reduceat(in_class_order, class_starts), axis=0)
    is_disjoint: Array = (lows[1:] > highs[:-1]).all(axis=0)
    return list(compress(task.schema.names_of(Kind.NUMERIC), is_disjoint))


def _categorical_giveaways(task: Task) -> list[str]:
    """Return the columns in which each level has one class, and the levels are few."""
    found = []
    names = task.schema.names_of(Kind.CATEGORICAL)
    for name, codes in zip(names, task.batch.categorical.codes.T, strict=True):
        n_classes = _classes_by_code(codes + 1, task)  # A gap is a level too.
        n_levels = np.count_nonzero(n_classes)
        if n_classes.max() == 1 and n_levels <= len(codes) / _ROWS_A_LEVEL:
            found.append(name)
    return found


def _classes_by_code(codes: Array, task: Task) -> Array:
    """Return the number of classes among the rows of each code, counting from 0."""
    pairs = np.unique(codes.astype(np.int64) * len(task.classes) + task.truth)
    return np.bincount(pairs // len(task.classes))


def _repeats(task: Task) -> Iterator[Problem]:
    """Yield a problem if some rows are equal in every column."""
    hashes = [hash(row.tobytes()) for row in comparable_cells(task.batch)]
    distinct, codes = np.unique(hashes, return_inverse=True)
    n_repeats = len(codes) - len(distinct)
    if not n_repeats:
        return
    text = (
        f"In every column used, {counted(n_repeats, 'row')} ({percent(n_repeats / len(codes))}) "
        "matched an earlier one. Copies would flatter the figures here; rows that only happen "
        "to agree do no harm."
    )
    n_contradicted = int((_classes_by_code(codes, task)[codes] > 1).sum())
    if n_contradicted:
        text += f" {n_contradicted:,} rows have such a twin in another class."
    yield "Repeated rows", text


def _wild_values(task: Task, numbers: Array) -> Iterator[Problem]:
    found = []
    for name, column in zip(task.schema.names_of(Kind.NUMERIC), numbers.T, strict=True):
        values = column[~np.isnan(column)]
        if not len(values):
            continue
        low, high = np.quantile(values, [0.05, 0.95], method="nearest")
        beyond = np.maximum(low - values, values - high)
        if high > low and beyond.max() > _WILD_WIDTHS * (high - low):
            usual = f"mostly {number(low)} to {number(high)}"
            farthest = number(values[beyond.argmax()])
            found.append(f"{quoted(name)} ({usual}, but reaches {farthest})")
    if found:
        yield "Extreme values", f"{_some(found)}. Check for slips, and for codes that mean missing."


def _small_classes(study: Study) -> Iterator[Problem]:
    classes = study.task.classes
    totals = study.totals
    sizes = totals if study.is_sampled else study.task.sizes
    is_small = sizes < _SMALL_CLASS
    ratio = totals.max() / totals.min()
    if is_small.any():
        yield (
            "Small classes",
            f"There are under {_SMALL_CLASS} rows of {named(classes[is_small])}: too few to learn "
            "or to judge well. Check for misspelt labels.",
        )
    elif ratio >= _LOPSIDED and study.task.rule.costs is None:
        yield (
            "Unequal classes",
            f"{quoted(classes[totals.argmax()])} has {ratio:,.0f} times the rows of "
            f"{quoted(classes[totals.argmin()])}, so read recall as well as accuracy. If missing a "
            "rare class is expensive, say so with --costs.",
        )


def _gaps(task: Task, numbers: Array) -> Iterator[Problem]:
    names = task.schema.names_of(Kind.NUMERIC) + task.schema.names_of(Kind.CATEGORICAL)
    numeric_gaps = np.isnan(numbers).sum(axis=0)
    categorical_gaps = (task.batch.categorical.codes < 0).sum(axis=0)
    counts = np.concatenate([numeric_gaps, categorical_gaps])
    if counts.any():
        worst = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        shares = [f"{quoted(names[j])} ({percent(counts[j] / len(numbers))})" for j in worst]
        yield (
            "Missing cells",
            f"{counts.sum():,} in all, in {_some(shares)}. Their rows are kept, and judged on "
            "the cells that they have.",
        )


def _constants(task: Task, numbers: Array) -> Iterator[Problem]:
    names = task.schema.names_of(Kind.NUMERIC) + task.schema.names_of(Kind.CATEGORICAL)
    codes = task.batch.categorical.codes
    cells = np.column_stack([numbers, np.where(codes < 0, np.nan, codes)])
    varies = np.fmin.reduce(cells) < np.fmax.reduce(cells)  # An empty column does not.
    if not varies.all():
        yield "Constant columns", f"Nothing varies in {named(compress(names, ~varies))}."


def _columns_left_out(task: Task) -> Iterator[Problem]:
    left_out = [
        f"{quoted(name)} ({reason})"
        for name, reason in task.schema.reasons.items()
        if reason not in (GROUPS, WEIGHTS)
    ]
    if left_out:
        yield "Columns left out", f"{_some(left_out)}."
