"""Pictures of a model learning."""

import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from matplotlib.animation import FuncAnimation, PillowWriter
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from posteriori.analysis import curve as curves
from posteriori.analysis.plane import column_pair, column_plane
from posteriori.analysis.task import by_class, checked
from posteriori.files.atomic import replacing
from posteriori.model.wording import counted
from posteriori.plot import style
from posteriori.plot.scene import Scene
from posteriori.tables.batch import Array

_FRAMES = 30
_PAUSE = 6  # Repeats of the last frame, before the film starts again.
_FPS = 5
_MOST_BANDED = 4  # Classes. The bands of more would hide each other.


def learning_curve(
    model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None, **options: Any
) -> Axes:
    """Held-out error against training rows, overall and by class. Bands hold 80% of the repeats.

    With costs, the curve is of the mean cost.

    Parameters
    ----------
    model : LearningCurve, or a classifier to find one for on X and y
    X : array or data frame of shape (n_samples, n_features), optional
    y : array-like of shape (n_samples,), optional
    ax : Axes, optional
        Where to draw. By default, a new figure.
    **options
        For `posteriori.learning_curve`: `sizes`, `repeats`, `shuffle`, `random_state`, `groups`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from posteriori import GaussianNB, datasets
    >>> ax = learning_curve(GaussianNB(), *datasets.two_classes(), repeats=5)
    """
    curve = model
    if not isinstance(model, curves.LearningCurve):
        task = checked(model).as_task(X, y, groups=options.pop("groups", None))
        curve = curves.learning_curve(task, **options)
    elif options:
        raise ValueError(f"This curve is already worked out, so {', '.join(options)} cannot apply.")

    measure = "error on" if curve.cost is None else "mean cost of"
    ax = style.prepare(ax, "training rows", f"{measure} the other rows", (6, 4.2))
    overall = curve.error if curve.cost is None else curve.cost
    _draw_band(ax, curve.sizes, overall, style.INK)
    (line,) = ax.plot(curve.sizes, overall.mean(axis=0), color=style.INK, linewidth=2.2, zorder=3)
    if curve.cost is None:
        lines, labels = _draw_class_errors(ax, curve)
        style.legend(ax, [line, *lines], ["all", *labels], loc="upper right")
        style.as_percent(ax.yaxis)
    _put_sizes_on_log_scale(ax, curve.sizes)
    ax.set_ylim(bottom=min(overall.min(), 0))
    return ax


def _draw_band(ax: Axes, sizes: Array, errors: Array, colour: str) -> None:
    """Shade the middle 80% of the (repeats, sizes) errors, if there are several repeats."""
    if len(errors) > 1:
        low, high = np.quantile(errors, [0.1, 0.9], axis=0)
        ax.fill_between(sizes, low, high, color=colour, alpha=0.12, linewidth=0)


def _draw_class_errors(ax: Axes, curve: curves.LearningCurve) -> tuple[list[Any], list[Any]]:
    """Draw each class's curve, and return the lines and labels for a legend."""
    n_classes = len(curve.classes)
    are_named = n_classes <= style.MOST_IN_LEGEND
    lines = []
    for k in range(n_classes):
        errors = curve.class_error[:, :, k]
        if n_classes <= _MOST_BANDED:
            _draw_band(ax, curve.sizes, errors, style.colour(k))
        look: dict[str, Any] = {"color": style.FAINT, "alpha": 0.3}
        if are_named:
            look = {"color": style.colour(k), "marker": style.marker(k), "markersize": 3.5}
        lines += ax.plot(curve.sizes, errors.mean(axis=0), linewidth=1, **look)
    if are_named:
        return lines, list(curve.classes)
    return lines[:1], ["each class"]


def _put_sizes_on_log_scale(ax: Axes, sizes: Array) -> None:
    ax.set_xscale("log")
    is_under_two_decades = sizes[-1] < 100 * sizes[0]
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_under_two_decades else (1, 3)))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.tick_params(which="minor", length=0)


def animate(
    model: Any,
    X: Any,
    y: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    columns: Any = None,
    sizes: Any = None,
    shuffle: bool = True,
    random_state: int = 0,
    ax: Any = None,
) -> FuncAnimation:
    """The densities settling as rows arrive, beside the learning curve.

    Parameters
    ----------
    model : classifier
        Clones are fitted, so it need not be.
    X : array or data frame of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    path : str or path-like, optional
        Where to save a GIF.
    columns : two names or positions, optional
        The plane to draw.
    sizes : list of int, optional
        The number of training rows in each frame.
    shuffle : bool, default=True
        If False, the rows of each class arrive in their order.
    random_state : int, default=0
        Seeds the shuffle.
    ax : pair of Axes, optional
        For the densities and the curve.

    Returns
    -------
    FuncAnimation

    Examples
    --------
    >>> from posteriori import GaussianNB, datasets
    >>> film = animate(GaussianNB(), *datasets.two_classes(), "fit.gif", sizes=[9, 30, 300])
    """
    task = checked(model).as_task(X, y)
    if sizes is None:
        sizes = curves.quotas(task, None, _FRAMES).sum(axis=1)
    whole = task.fit()
    pair = column_pair(whole, columns, task.batch)
    backdrop = Scene.on(column_plane(whole, pair), task.batch)
    # With the same seed, the curve is that of the very rows that are seen arriving.
    curve = curves.learning_curve(task, sizes, 1, shuffle, random_state)
    order = by_class(task.truth, np.random.default_rng(random_state) if shuffle else None)
    stages = list(curves.growing(task, order, curve.trained))

    axes = style.new_axes((9, 3.9), 1, 2) if ax is None else np.ravel(ax)
    if len(axes) != 2:
        raise ValueError("ax must be a pair of Axes: one for the densities, one for the curve.")
    left, right = axes
    learning_curve(curve, ax=right)
    cursor = right.axvline(curve.sizes[0], color=style.FAINT, linewidth=1)

    def show(step: int) -> list[Any]:
        fitted, rows = stages[step]
        scene = Scene.on(column_plane(fitted, pair), task.batch.take(rows), backdrop.extent)
        left.clear()
        scene.frame(left).set_title(counted(len(rows), "row"), loc="left", size=10)
        style.scatter(left, backdrop.spots, backdrop.labels, strength=0.12)
        replace(scene, n_rows=0).draw_rows(left)  # Without a note on the rows that are hidden.
        scene.draw_outlines(left)
        backdrop.name_classes(left)
        cursor.set_xdata([len(rows)] * 2)
        return []

    show(0)
    if ax is None:  # Lay out once, or the panels would twitch from frame to frame.
        left.figure.draw_without_rendering()
        left.figure.set_layout_engine(None)
    last = len(stages) - 1
    frames = [*range(len(stages)), *[last] * _PAUSE]
    film = FuncAnimation(left.figure, show, frames, interval=1000 / _FPS)
    if path is not None:
        _save_gif(film, path)
    return film


def _save_gif(film: FuncAnimation, path: str | os.PathLike[str]) -> None:
    # Pillow tells the format by the name's ending, which the file from `replacing` lacks.
    with replacing(path) as temporary, TemporaryDirectory() as folder:
        gif = Path(folder, "film.gif")
        film.save(gif, PillowWriter(fps=_FPS), dpi=80)
        temporary.write_bytes(gif.read_bytes())
