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

# The classes of a confusion matrix for which there is room to write counts, and names.
_MOST_NUMBERED = 30
_MOST_NAMED = 50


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
    right, wrong = (style.shades(style.colour(k))(shares**0.5) for k in (0, 1))
    ax.imshow(np.where(np.eye(n_classes, dtype=bool)[:, :, None], right, wrong))
    size = float(np.clip(150 / n_classes, 5.5, 10))
    ticks = np.arange(0, n_classes, math.ceil(n_classes / _MOST_NAMED))
    names = [plain(label, 18) for label in evaluation.classes[ticks]]
    slant: dict[str, Any] = {}
    if len(names) * max(map(len, names)) > 36 and max(map(len, names)) > 2:
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(ticks, names, **slant, **style.LITERAL)
    ax.set_yticks(ticks, names, **style.LITERAL)
    ax.tick_params(length=0, labelcolor=style.INK, labelsize=min(size + 1, 9))
    ax.spines[:].set(visible=True, color=style.RULE)
    if n_classes <= _MOST_NUMBERED:
        size = min(size, 400 / n_classes / len(count(counts.max())))
        for i, j in np.argwhere(counts):
            shade = "white" if shares[i, j] > 0.5 else style.INK
            ax.text(j, i, count(counts[i, j]), ha="center", va="center", size=size, color=shade)
    return ax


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
        labels = f"predicted risk of {plain(found.positive, 24)}", "observed rate"
        start = -0.02
        note = f"Brier score {found.brier:.3f}"
    else:
        labels = "stated probability", "share that was right"
        start = np.floor(10 * min(stated.min(), 0.5)) / 10
        note = f"calibration error {percent(found.calibration_error)}"
    ax = style.prepare(ax, *labels, (4.8, 4.4))
    shade = style.colour(0)
    ax.plot([0, 1], [0, 1], color=style.FAINT, linewidth=0.8, linestyle="--")
    ax.vlines(stated, *interval.T, color=shade, alpha=0.35, linewidth=2)
    sizes = 24 + 130 * np.sqrt(rows / rows.sum())
    ax.scatter(stated, observed, sizes, shade, edgecolors="white", zorder=3, clip_on=False)
    ax.set(xlim=(start, 1.02), ylim=(max(min(start, observed.min() - 0.05), 0) - 0.02, 1.02))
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
    winner = plain(why.winner[0], 18)
    rival = plain(why.runner_up[0], 18)
    steps = [("prior odds", "", float(why.baseline[0])), *why.reasons(0, most)]
    values = np.array([value for *_, value in steps])
    # A cell that rules the runner-up out is drawn longer than all the others together.
    longest = 1.5 * np.abs(values[np.isfinite(values)]).sum() + 1
    lengths = values.clip(-longest, longest)
    # Each bar starts where the last one ended, but for the total.
    starts = np.r_[0, lengths.cumsum()[:-1], 0]
    lengths = np.r_[lengths, lengths.sum()]
    ends = starts + lengths
    ax = style.prepare(ax, size=(6.4, 1.2 + 0.32 * len(lengths)))
    ax.set_xlabel(f"log odds of {winner} against {rival}", color=style.INK, **style.LITERAL)
    shades = [*(style.colour(int(value < 0)) for value in values), style.INK]
    places = np.arange(len(lengths))
    ax.barh(places, lengths, 0.62, left=starts, color=shades)
    ax.vlines(ends[:-1], places[:-1], places[1:], color=style.FAINT, linewidth=0.6)
    totalled = [*values, why.log_odds[0]]
    for place, right_edge, value in zip(places, np.maximum(starts, ends), totalled, strict=True):
        ax.annotate(
            signed(value),
            (right_edge, place),
            (4, 0),
            textcoords="offset points",
            va="center",
            size=8.5,
            color=style.FAINT,
        )
    names = [plain(name, 24) + (f" = {plain(cell, 28)}" if cell else "") for name, cell, _ in steps]
    ax.set_yticks(places, [*names, "total"], **style.LITERAL)
    ax.tick_params(axis="y", length=0, labelcolor=style.INK)
    ax.spines["left"].set_visible(False)
    ax.axvline(0, color=style.RULE, linewidth=0.8, zorder=0)
    low = ends.min(initial=0)
    high = ends.max(initial=0)
    room = high - low or 1.0
    ax.set(xlim=(low - 0.03 * room, high + 0.18 * room), ylim=(len(places) - 0.4, -0.6))
    return ax
