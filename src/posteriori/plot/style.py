"""The look that all figures share. Nothing here touches Matplotlib's global settings."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D

from posteriori.analysis.wording import plain
from posteriori.tables.batch import Array

# Okabe and Ito's colours without their faint yellow and their black, then two of Paul Tol's.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#882255")
# Eight and eleven share no factor, so the first 88 classes all look different.
_MARKERS = "os^DvPX<>p*"
_LEAST_MARK_SIZE = 2.4  # In points.
INK = "#22262b"  # For text.
FAINT = "#6a737d"  # For lesser text, and for guides.
RULE = "#c9ced4"  # For axes.
MOST_IN_LEGEND = len(COLOURS)
# Users' text is never read as mathematics or TeX.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def colour(k: int) -> str:
    return COLOURS[k % len(COLOURS)]


def marker(k: int) -> str:
    return _MARKERS[k % len(_MARKERS)]


def shades(of: str) -> LinearSegmentedColormap:
    """Return a colour map from white to this colour."""
    return LinearSegmentedColormap.from_list("shades", ["white", of])


def new_axes(size: tuple[float, float], rows: int = 1, columns: int = 1, **options: Any) -> Array:
    """Return new axes, made through pyplot so that notebooks and `plt.show` find them."""
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=size, layout="constrained")
    return figure.subplots(rows, columns, squeeze=False, **options).ravel()


def prepare(
    ax: Axes | None, x: str = "", y: str = "", size: tuple[float, float] = (6, 4.6)
) -> Axes:
    """Return the given axes or new ones, with their labels and without clutter."""
    found: Axes = new_axes(size)[0] if ax is None else ax
    found.spines[["top", "right"]].set_visible(False)
    found.spines[["left", "bottom"]].set_color(RULE)
    found.tick_params(color=RULE, labelcolor=FAINT, labelsize=9)
    found.set_xlabel(plain(x, 48), color=INK, **LITERAL)
    found.set_ylabel(plain(y, 48), color=INK, **LITERAL)
    return found


def as_percent(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")


def footnote(ax: Axes, text: str) -> None:
    """Write the text in the lower right corner of the axes."""
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 1.5}
    look: dict[str, Any] = {"ha": "right", "va": "bottom", "size": 8, "color": FAINT, "bbox": box}
    ax.text(0.985, 0.015, text, transform=ax.transAxes, **look)


def remark(ax: Axes, text: str) -> Axes:
    """Write the text above the axes, where it covers nothing."""
    if text:
        ax.set_title(text, loc="left", size=8.5, color=INK, **LITERAL)
    return ax


def legend(ax: Axes, handles: Sequence[Any], labels: Iterable[Any], **options: Any) -> None:
    """Add a legend. Labels are set last, because Matplotlib may drop one that starts with "_"."""
    look: dict[str, Any] = {"fontsize": 9, "edgecolor": "none", "handletextpad": 0.4}
    box = ax.legend(handles, ["class"] * len(handles), **look | options)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=plain(label, 24), color=INK, **LITERAL)


def class_legend(ax: Axes, classes: Array, shown: Array, corner: str) -> None:
    handles = [Line2D([], [], color=colour(k), marker=marker(k), linestyle="") for k in shown]
    legend(ax, handles, classes[shown], handlelength=1.0, loc=corner)


def scatter(ax: Axes, points: Array, labels: Array, strength: float = 1.0) -> None:
    """Draw (rows, 2) points by class. Larger classes lie under smaller ones. Class -1 is grey."""
    count = max(len(points), 1)
    # The more rows there are, the smaller and fainter their marks.
    size = float(np.clip(62 / count**0.45, _LEAST_MARK_SIZE, 5.5))
    alpha = float(np.clip(20 / count**0.45, 0.5, 0.9))
    if len(points) > 1:  # Rows that huddle in a wide view get smaller marks.
        share_of_view = np.ptp(points[:, 0]) / np.ptp(ax.get_xlim())
        size = max(size * min(1.6 * share_of_view, 1), _LEAST_MARK_SIZE)
    classes, sizes = np.unique(labels, return_counts=True)
    for k in classes[np.argsort(-sizes, kind="stable")]:
        x, y = points[labels == k].T
        ax.plot(
            x,
            y,
            linestyle="",
            marker="o" if k < 0 else marker(k),
            color=FAINT if k < 0 else colour(k),
            markersize=size,
            markeredgecolor="white",
            markeredgewidth=0.4 if count < 500 else 0,
            alpha=alpha * strength,
            rasterized=count > 1000,
            zorder=2,
        )
