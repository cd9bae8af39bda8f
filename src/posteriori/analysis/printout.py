"""An evaluation's measures as tables and as text."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from posteriori.analysis.measures import ATYPICAL, Measures
from posteriori.analysis.tabular import Table
from posteriori.analysis.wording import amount, count, percent, plain, table
from posteriori.model.wording import counted

_MOST_CLASSES = 50  # Lines of the table of classes: about a screen.
_MOST_IN_MATRIX = 12  # Columns of the confusion matrix: about a terminal's width.
_COST_KEYS = ("expected_cost", "guessing_cost")
# By attribute: the name to print, and how to write the figure.
_FORMATS: dict[str, tuple[str, Callable[[float], str]]] = {
    "expected_cost": ("expected cost", amount),
    "guessing_cost": ("cost of guessing", amount),
    "accuracy": ("accuracy", percent),
    "kappa": ("kappa", "{:.3f}".format),
    "auc": ("AUC", "{:.3f}".format),
    "average_precision": ("average precision", "{:.3f}".format),
    "log_loss": ("log loss", "{:.4f}".format),
    "brier": ("Brier score", "{:.4f}".format),
    "calibration_error": ("calibration error", percent),
    "atypical_share": ("atypical rows", percent),
    "n_parameters": ("parameters", count),
}


def text(found: Measures, rivals: Mapping[str, Measures]) -> str:
    """Return all that an evaluation prints."""
    parts = [
        f"{found.name}: {_rows_tested(found)}, {found.method}",
        table(measure_cells(found), left=(0, 2)),
        _classes_text(found),
        _mistakes_text(found),
    ]
    if found.thresholds:
        title = f"Calling a row {plain(found.positive)} from each probability:"
        parts.append(f"{title}\n{found.thresholds}")
    if rivals:
        parts.append(str(comparison(found, rivals)))
    return "\n\n".join(parts)


def measures(found: Measures) -> Table:
    """Return each overall figure, with its interval if it has one."""
    keys = [key for key in _FORMATS if found.costs is not None or key not in _COST_KEYS]
    return Table.of(
        measure=(keys,),
        value=([getattr(found, key) for key in keys],),
        interval=([getattr(found, f"{key}_interval", (np.nan, np.nan)) for key in keys],),
    )


def measure_cells(found: Measures) -> list[list[str]]:
    """Return a name, a figure and a remark for each measure that the rows allow."""
    lines = []
    for key, value, interval in zip(*measures(found).columns.values(), strict=True):
        if np.isnan(value):
            continue
        name, write = _FORMATS[key]
        remark = ""
        if not np.isnan(interval).any():
            remark = f"95% interval {write(interval[0])} to {write(interval[1])}"
        elif key == "guessing_cost":
            remark = f"always {plain(found.classes[found.guess])}"
        elif key == "average_precision" and found.positive is not None:
            remark = f"of {plain(found.positive)}"
        elif key == "atypical_share":
            remark = f"typicality under {ATYPICAL}"
        lines.append([name, write(value), remark])
    return lines


def comparison(found: Measures, rivals: Mapping[str, Measures]) -> Table:
    """Return the main figures of each rival model."""

    def values(key: str) -> list[Any]:
        return [getattr(rival, key) for rival in rivals.values()]

    def column(key: str) -> tuple[Any, ...]:
        return values(key), *_FORMATS[key]

    costs = {} if found.costs is None else {"expected_cost": column("expected_cost")}
    return Table.of(
        model=(list(rivals), "model", plain),
        **costs,
        accuracy=column("accuracy"),
        accuracy_interval=(values("accuracy_interval"), "95% interval", percent),
        auc=column("auc"),
        log_loss=column("log_loss"),
        calibration_error=(values("calibration_error"), "calibration", percent),
        n_parameters=column("n_parameters"),
    )


def confusion(found: Measures) -> Table:
    """Return the confusion matrix, with a line for each true class."""
    labelled = zip(found.classes, found.confusion.T, strict=True)
    counts = {f"predicted {label}": (each, plain(label, 14), count) for label, each in labelled}
    return Table.of(true=(found.classes, "true \\ predicted", plain), **counts)


def _rows_tested(found: Measures) -> str:
    words = counted(found.n_rows, "row")
    if len(found.rows) > found.n_rows:
        words = f"{len(found.rows):,} predictions of {words}"
    if found.design.groups is not None:
        words += f" in {counted(found.design.count(), 'group')}"
    return words


def _classes_text(found: Measures) -> str:
    """Return the table of classes; of very many, those that are least often found."""
    hardest = np.argsort(found.recall, kind="stable")[:_MOST_CLASSES]
    shown = str(found.by_class.take(np.sort(hardest)))
    n_hidden = len(found.classes) - len(hardest)
    return f"{shown}\nand {n_hidden:,} more, no less often found" if n_hidden else shown


def _mistakes_text(found: Measures) -> str:
    """Return the confusion matrix; of many classes, the commonest mistakes."""
    if len(found.classes) <= _MOST_IN_MATRIX:
        return str(confusion(found))
    lines = [[plain(true), plain(taken), count(rows)] for true, taken, rows in found.mistakes()]
    return table([["commonest mistakes", "taken for", "rows"], *lines], left=(0, 1))
