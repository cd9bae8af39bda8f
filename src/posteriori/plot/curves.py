"""Pictures of what every threshold would do."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from posteriori.analysis.evaluation import Evaluation
from posteriori.analysis.roc import Roc
from posteriori.analysis.wording import plain
from posteriori.plot import style
from posteriori.plot.inputs import evaluation_of

_MOST_CURVES = 60  # More would be a blot.


def roc(result: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Sensitivity against 1 - specificity: of the positive class, or of each against the rest.

    A dot marks what `predict` does, costs included.

    Parameters
    ----------
    result : Evaluation, or a fitted classifier to score on X and y
    X : array or data frame of shape (rows, columns), optional
    y : array-like of shape (rows,), optional
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from posteriori import GaussianNB, datasets, evaluate
    >>> ax = roc(evaluate(GaussianNB(), *datasets.two_classes()))
    """
    found = evaluation_of(result, X, y)
    ax = _square(ax, "1 - specificity", "sensitivity")
    table = found.by_class
    lines = {}
    for k, curve in _curves(found):
        decided = 1 - table["specificity"][k], table["sensitivity"][k]
        lines[k] = _draw(ax, found, k, curve.corners, decided)
    ax.plot([0, 1], [0, 1], color=style.FAINT, linewidth=0.8, linestyle="--", zorder=1)
    low, high = found.auc_interval
    title = f"AUC {found.auc:.3f} ({low:.3f} to {high:.3f})"
    _legend(ax, found, lines, "auc", title, "lower right")
    return ax


def precision_recall(result: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Precision against recall, as steps whose area is the average precision.

    A dot marks what `predict` does. With two classes, a dashed line marks what guessing gets.

    Parameters
    ----------
    result : Evaluation, or a fitted classifier to score on X and y
    X : array or data frame of shape (rows, columns), optional
    y : array-like of shape (rows,), optional
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from posteriori import GaussianNB, datasets, evaluate
    >>> ax = precision_recall(evaluate(GaussianNB(), *datasets.two_classes()))
    """
    found = evaluation_of(result, X, y)
    ax = _square(ax, "recall", "precision")
    recall = found.recall
    precision = found.precision
    lines = {}
    for k, curve in _curves(found):
        # Each precision holds from the previous recall to its own, which takes two points.
        across = np.append(0, curve.recall.repeat(2)[:-1])
        up = curve.precision.repeat(2)
        lines[k] = _draw(ax, found, k, (across, up), decided=(recall[k], precision[k]))
    if len(found.classes) == 2:
        share = found.design.mean(found.truth == found.case)
        ax.axhline(share, color=style.FAINT, linewidth=0.8, linestyle="--", zorder=1)
    title = f"average precision {found.average_precision:.3f}"
    _legend(ax, found, lines, "average_precision", title, "best")
    return ax


def _square(ax: Axes | None, x: str, y: str) -> Axes:
    """Return axes that both run from 0% to 100%."""
    ax = style.prepare(ax, x, y, (4.8, 4.5))
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    style.as_percent(ax.xaxis, ax.yaxis)
    return ax


def _curves(found: Evaluation) -> Iterator[tuple[int, Roc]]:
    """Yield each class's position and curve; of very many, those with the least area."""
    if np.isnan(found.auc):
        raise ValueError("A curve needs rows of at least 2 classes, and not millions by thousands.")
    if len(found.classes) == 2:
        shown = [found.case]
    else:
        weakest_first = np.argsort(found.by_class["auc"], kind="stable")
        shown = sorted(weakest_first[:_MOST_CURVES].tolist())
    for k in shown:
        if curve := found.roc(k):
            yield k, curve


def _draw(ax: Axes, found: Evaluation, k: int, line: Any, decided: Any) -> Any:
    """Draw a class's curve, with a mark for its decisions, and return its handle for a legend."""
    if len(found.classes) > style.MOST_IN_LEGEND:
        return ax.plot(*line, color=style.colour(0), linewidth=0.8, alpha=0.4)[0]
    ax.plot(*line, color=style.colour(k), linewidth=1.6)
    look: dict[str, Any] = {"markeredgecolor": "white", "markersize": 7, "zorder": 3}
    return ax.plot(*decided, color=style.colour(k), marker=style.marker(k), **look)[0]


def _legend(
    ax: Axes, found: Evaluation, lines: dict[int, Any], key: str, title: str, place: str
) -> None:
    """Name the lines, each with its figure in column `key` of the table of classes."""
    n_classes = len(found.classes)
    if n_classes == 2:
        labels = [plain(found.classes[k], 16) for k in lines]
    elif n_classes <= style.MOST_IN_LEGEND:
        labels = [f"{plain(found.classes[k], 16)} ({found.by_class[key][k]:.3f})" for k in lines]
    else:
        labels = ["each class" if len(lines) == n_classes else f"the weakest {len(lines)} classes"]
    style.legend(ax, list(lines.values())[: len(labels)], labels, loc=place)
    style.remark(ax, title if n_classes == 2 else f"mean {title}")
