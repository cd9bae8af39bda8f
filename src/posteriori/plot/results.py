"""Pictures of an evaluation or an explanation."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from posteriori.analysis.explanation import Explanation, explain
from posteriori.analysis.wording import count, percent, plain, signed
from posteriori.plot import style
from posteriori.plot.inputs import evaluation_of, model_of, rows_of
from posteriori.statistics.scatter import reciprocal
from posteriori.tables.batch import Array

# The classes of a confusion matrix for which there is room to write counts, and names.
_MOST_NUMBERED = 30
_MAX_CLASS_TICKS = 50


def confusion(result: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Counts of true against predicted classes, shaded by their share of the true class.

    Parameters
    ----------
    result : Evaluation, or a fitted classifier to score on X and y
    X : array or data frame of shape (n_samples, n_features), optional
    y : array-like of shape (n_samples,), optional
    ax : Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from posteriori import GaussianNB, datasets, evaluate
    >>> ax = confusion(evaluate(GaussianNB(), *datasets.three_classes()))
    """
    evaluation = evaluation_of(result, X, y)
    counts = evaluation.confusion
    n_classes = len(evaluation.classes)
    side = float(np.clip(3.4 + 0.16 * n_classes, 4, 8))
    ax = style.prepare(ax, "predicted", "true", (side + 0.4, side))
    shares = counts * reciprocal(counts.sum(axis=1, keepdims=True))
    # The square root keeps a rare mistake visible beside a full diagonal.
    depths = shares**0.5
    if_right = style.shades(style.colour(0))(depths)
    if_wrong = style.shades(style.colour(1))(depths)
    is_right = np.eye(n_classes, dtype=bool)
    ax.imshow(np.where(is_right[:, :, None], if_right, if_wrong))
    ax.spines[:].set(visible=True, color=style.RULE)

    font_size = float(np.clip(150 / n_classes, 5.5, 10))
    _name_classes(ax, evaluation.classes, min(font_size + 1, 9))
    if n_classes <= _MOST_NUMBERED:
        most_characters = len(count(counts.max()))
        font_size = min(font_size, 400 / n_classes / most_characters)
        for i, j in np.argwhere(counts):
            ink = "white" if shares[i, j] > 0.5 else style.INK
            ax.text(j, i, count(counts[i, j]), ha="center", va="center", size=font_size, color=ink)
    return ax


def _name_classes(ax: Axes, classes: Array, font_size: float) -> None:
    """Name the classes along both axes of a matrix, or as many of them as there is room for."""
    ticks = np.arange(0, len(classes), math.ceil(len(classes) / _MAX_CLASS_TICKS))
    names = [plain(label, 18) for label in classes[ticks]]
    longest = max(map(len, names))
    slant: dict[str, Any] = {}
    if len(names) * longest > 36 and longest > 2:  # They would not fit side by side.
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(ticks, names, **slant, **style.LITERAL)
    ax.set_yticks(ticks, names, **style.LITERAL)
    ax.tick_params(length=0, labelcolor=style.INK, labelsize=font_size)


def reliability(result: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Stated probabilities against what happened, in ten bins with 95% intervals.

    With two classes, this is the predicted risk of the positive one against its observed rate.
    With more, it is the probability of the most probable class against how often that was right.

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
    >>> reliability(evaluate(GaussianNB(), *datasets.two_classes())).get_xlabel()
    'predicted risk of B'
    """
    found = evaluation_of(result, X, y)
    stated, observed, interval, rows = found.reliability.columns.values()
    if len(found.classes) == 2:
        x_label = f"predicted risk of {plain(found.positive, 24)}"
        y_label = "observed rate"
        left = -0.02
        note = f"Brier score {found.brier:.3f}"
    else:
        x_label = "stated probability"
        y_label = "share that was right"
        left = np.floor(10 * min(stated.min(), 0.5)) / 10
        note = f"calibration error {percent(found.calibration_error)}"
    ax = style.prepare(ax, x_label, y_label, (4.8, 4.4))
    shade = style.colour(0)
    ax.plot([0, 1], [0, 1], color=style.FAINT, linewidth=0.8, linestyle="--")
    lows, highs = interval.T
    ax.vlines(stated, lows, highs, color=shade, alpha=0.35, linewidth=2)
    sizes = 24 + 130 * np.sqrt(rows / rows.sum())
    ax.scatter(stated, observed, sizes, shade, edgecolors="white", zorder=3, clip_on=False)
    bottom = max(min(left, observed.min() - 0.05), 0) - 0.02
    ax.set(xlim=(left, 1.02), ylim=(bottom, 1.02))
    style.footnote(ax, note)
    style.as_percent(ax.xaxis, ax.yaxis)
    return ax


def contributions(
    result: Any, X: Any = None, *, row: int = 0, most: int = 12, ax: Axes | None = None
) -> Axes:
    """One row's log odds, built up from the prior odds column by column.

    Parameters
    ----------
    result : Explanation, or a fitted classifier to explain X with
    X : array or data frame of shape (n_samples, n_features), optional
    row : int, default=0
        Its position, counting from 0.
    most : int, default=12
        Columns past this many, the least telling, are drawn as one.
    ax : Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from posteriori import GaussianNB, datasets
    >>> ax = contributions(GaussianNB().fit(*datasets.three_classes()).explain([[2, 0]]))
    """
    if isinstance(result, Explanation):
        why = result[row]
    else:
        model = model_of(result)
        batch = rows_of(result, X, None)
        why = explain(model, batch.take(np.arange(len(batch))[[row]]))
    names = ["prior odds"]
    steps = [float(why.baseline[0])]
    for column, cell, contribution in why.reasons(0, most):
        name = plain(column, 24)
        names.append(f"{name} = {plain(cell, 28)}" if cell else name)
        steps.append(contribution)
    names.append("total")

    ax = style.prepare(ax, size=(6.4, 1.2 + 0.32 * len(names)))
    winner = plain(why.winner[0], 18)
    rival = plain(why.runner_up[0], 18)
    ax.set_xlabel(f"log odds of {winner} against {rival}", color=style.INK, **style.LITERAL)
    _waterfall(ax, np.array(steps), why.log_odds[0])
    ax.set_yticks(np.arange(len(names)), names, **style.LITERAL)
    ax.tick_params(axis="y", length=0, labelcolor=style.INK)
    ax.spines["left"].set_visible(False)
    return ax


def _waterfall(ax: Axes, steps: Array, total: float) -> None:
    """Draw a bar for each step, from where the one above ended, and last one for the total."""
    # An infinite step, which rules a class out, is drawn longer than all the others together.
    longest = 1.5 * np.abs(steps[np.isfinite(steps)]).sum() + 1
    drawn_steps = steps.clip(-longest, longest)
    lengths = np.append(drawn_steps, drawn_steps.sum())
    starts = np.concatenate([[0], drawn_steps.cumsum()[:-1], [0]])
    ends = starts + lengths
    lines = np.arange(len(lengths))

    shades = [style.colour(1) if step < 0 else style.colour(0) for step in steps]
    ax.barh(lines, lengths, 0.62, left=starts, color=[*shades, style.INK])
    ax.vlines(ends[:-1], lines[:-1], lines[1:], color=style.FAINT, linewidth=0.6)
    look: dict[str, Any] = {"textcoords": "offset points", "va": "center", "size": 8.5}
    right_edges = np.maximum(starts, ends)
    for line, right_edge, value in zip(lines, right_edges, [*steps, total], strict=True):
        ax.annotate(signed(value), (right_edge, line), (4, 0), color=style.FAINT, **look)
    ax.axvline(0, color=style.RULE, linewidth=0.8, zorder=0)

    low = ends.min(initial=0)
    high = ends.max(initial=0)
    width = high - low or 1.0
    ax.set(xlim=(low - 0.03 * width, high + 0.18 * width), ylim=(len(lines) - 0.4, -0.6))
