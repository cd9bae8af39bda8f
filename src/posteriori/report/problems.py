"""What may be wrong with the data."""

from collections.abc import Iterator

import numpy as np

from posteriori.analysis.task import Task, by_class
from posteriori.analysis.wording import number, percent
from posteriori.files.loading import GROUPS, WEIGHTS
from posteriori.kernels.compiler import as_rows
from posteriori.model.blocks.base import counted
from posteriori.report.study import Study
from posteriori.report.verdict import named, quoted
from posteriori.tables.batch import Array
from posteriori.tables.schema import Kind
from posteriori.training.tuning.copies import comparable_cells

_SMALL_CLASS = 10  # Rows. With fewer, the interval of a class's recall is about 30 points or more.
_LOPSIDED = 10  # At this ratio of two classes' sizes, accuracy says little of the smaller.
_ROWS_A_LEVEL = 5  # With fewer, as in an identifier, a level has one class by chance.
_WILD = 10  # Times the width of a column's middle 90%, beyond its ends.
_MOST_NAMED = 5

Problem = tuple[str, str]  # A title and sentences.


def problems(study: Study) -> list[Problem]:
    """Return the problems, the gravest first."""
    task = study.task
    numbers = as_rows(task.batch.numeric[:])
    reasons = study.whole.schema.reasons.items()
    left_out = [f"{quoted(name)} ({why})" for name, why in reasons if why not in (GROUPS, WEIGHTS)]
    return [
        *_giveaways(task, numbers),
        *_repeats(study.whole),
        *_wild_values(task, numbers),
        *_small_classes(study),
        *_gaps(task, numbers),
        *_constants(task, numbers),
        *(("Fitting", warning) for warning in study.model.warnings()),
        *([("Columns left out", f"{_some(left_out)}.")] if left_out else []),
    ]


def _some(parts: list[str]) -> str:
    hidden = len(parts) - _MOST_NAMED
    return ", ".join(parts[:_MOST_NAMED]) + (f" and {hidden:,} more" if hidden > 0 else "")


def _giveaways(task: Task, numbers: Array) -> Iterator[Problem]:
    """Yield a problem if there are columns in which no two classes overlap."""
    if np.median(task.sizes) < _SMALL_CLASS:
        return
    ordered = numbers[by_class(task.truth, None)]
    class_starts = task.sizes.cumsum() - task.sizes
    lows = np.sort(np.fmin.reduceat(ordered, class_starts), axis=0)
    highs = np.sort(np.fmax.reduceat(ordered, class_starts), axis=0)
    is_disjoint = (lows[1:] > highs[:-1]).all(axis=0)
    found = np.array(task.schema.names_of(Kind.NUMERIC), object)[is_disjoint].tolist()
    categorical = task.schema.names_of(Kind.CATEGORICAL)
    for name, codes in zip(categorical, task.batch.categorical.codes.T, strict=True):
        n_classes = _classes_by_code(codes + 1, task)  # A gap is a level too.
        if n_classes.max() == 1 and np.count_nonzero(n_classes) <= len(codes) / _ROWS_A_LEVEL:
            found.append(name)
    if found:
        yield (
            "Possible leak",
            f"The class can be read off {named(found)} alone, without error. If that is only known "
            "once the class is, the figures here are too good: leave it out with --ignore.",
        )


def _classes_by_code(codes: Array, task: Task) -> Array:
    """Return the number of classes among the rows of each code, counting from 0."""
    pairs = np.unique(codes.astype(np.int64) * len(task.classes) + task.truth)
    return np.bincount(pairs // len(task.classes))


def _repeats(task: Task) -> Iterator[Problem]:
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
        if beyond.max() > _WILD * (high - low) > 0:
            usual = f"mostly {number(low)} to {number(high)}"
            found.append(f"{quoted(name)} ({usual}, but reaches {number(values[beyond.argmax()])})")
    if found:
        yield "Extreme values", f"{_some(found)}. Check for slips, and for codes that mean missing."


def _small_classes(study: Study) -> Iterator[Problem]:
    classes = study.task.classes
    totals = study.totals
    few = (totals if study.is_sampled else study.task.sizes) < _SMALL_CLASS
    ratio = totals.max() / totals.min()
    if few.any():
        yield (
            "Small classes",
            f"There are under {_SMALL_CLASS} rows of {named(classes[few])}: too few to learn or to "
            "judge well. Check for misspelt labels.",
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
    counts = np.r_[np.isnan(numbers).sum(axis=0), (task.batch.categorical.codes < 0).sum(axis=0)]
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
    flat = ~(np.fmin.reduce(cells) < np.fmax.reduce(cells))
    if flat.any():
        yield "Constant columns", f"Nothing varies in {named(np.array(names, object)[flat])}."
