"""Pictures of the classes over a plane.

All take a fitted `model`, and X (rows, columns) and y (rows,) to draw over it. `columns` is two
names or positions, with the rest marginalised; "discriminant" for Fisher's plane; or None for the
pair that best tells the classes apart. `extent` is the (left, right, bottom, top) to show.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from posteriori.analysis.plane import DISCRIMINANT, axis_names, fisher_of
from posteriori.analysis.wording import plain
from posteriori.kernels.compiler import as_rows
from posteriori.model import prediction
from posteriori.model.blocks.base import listing
from posteriori.plot import style
from posteriori.plot.inputs import batch_of, model_of, thinned
from posteriori.plot.scene import Scene
from posteriori.tables.batch import Array
from posteriori.tables.levels import groups_of, locate
from posteriori.tables.schema import Kind

_MOST_PANELS, _MOST_LARGE_PANELS = 36, 8
_MOST_IN_HISTOGRAM = 50_000
_PALEST, _DEEPEST = 0.05, 0.4


def densities(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    columns: Any = None,
    extent: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The rows by class, inside lines that hold 50% and 90% of each class's density.

    >>> from posteriori import GaussianNB, datasets
    >>> X, y = datasets.three_classes()
    >>> densities(GaussianNB().fit(X, y), X, y).get_xlabel()
    'x0'
    """
    scene = Scene.of(model, X, y, columns, extent)
    ax = scene.frame(ax)
    scene.draw_rows(ax)
    scene.draw_outlines(ax)
    scene.name_classes(ax)
    return ax


def regions(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    columns: Any = None,
    extent: Any = None,
    min_typicality: float = 0.01,
    ax: Axes | None = None,
) -> Axes:
    """Where each class is predicted, the deeper the surer, and blank below `min_typicality`.

    >>> from posteriori import GaussianNB, datasets
    >>> X, y = datasets.three_classes()
    >>> ax = regions(GaussianNB().fit(X, y), X, y, extent=(-20, 20, -20, 20), min_typicality=0)
    """
    if not 0 <= min_typicality <= 1:
        raise ValueError(f"min_typicality must be from 0 to 1, not {min_typicality!r}.")
    scene = Scene.of(model, X, y, columns, extent)
    ax, (across, up, grid), flat = scene.frame(ax), scene.grid(400), scene.model
    chances = prediction.posteriors(flat, grid)
    chosen = prediction.decide(flat, chances)
    typical = prediction.typicality(flat, grid) >= min_typicality if min_typicality else chosen >= 0
    guess = 1 / max(int(np.count_nonzero(flat.priors)), 2)
    sureness = ((chances[np.arange(len(chosen)), chosen] - guess) / (1 - guess)).clip(0)
    depth = (_PALEST + (_DEEPEST - _PALEST) * sureness) * typical
    colours = np.array([to_rgb(style.colour(k)) for k in range(len(flat.classes))])[chosen]
    scene.paint(ax, (1 - depth[:, None] * (1 - colours)).reshape(*across.shape, 3))
    scene.draw_rows(ax)
    if len(scene.shown) <= style.MOST_IN_LEGEND:
        scene.name_classes(ax)
    else:
        _mark_regions(scene, ax, across, up, np.where(typical, chosen, -1).reshape(across.shape))
    return ax


def posteriors(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    columns: Any = None,
    extent: Any = None,
    classes: Any = None,
    ax: Any = None,
) -> Array:
    """A panel for each of `classes` (all by default) of its probability, with a line at 50%.

    `ax` is one Axes a panel, and an array of them is returned.

    >>> from posteriori import GaussianNB, datasets
    >>> X, y = datasets.three_classes()
    >>> [ax.get_title("left") for ax in posteriors(GaussianNB().fit(X, y), X, y)]
    ['P(A)', 'P(B)', 'P(C)']
    """
    scene = Scene.of(model, X, y, columns, extent)
    labels = scene.model.classes
    wanted = (
        np.arange(len(labels))
        if classes is None
        else locate(labels, np.array(classes, object, ndmin=1))
    )
    if not 0 < len(wanted) <= _MOST_PANELS or (wanted < 0).any():
        raise ValueError(f"Give classes=, with 1 to {_MOST_PANELS} of {listing(labels, 12)}.")
    axes = _panels(len(wanted)) if ax is None else np.ravel(ax)
    if len(axes) < len(wanted):
        raise ValueError(f"ax must hold one Axes for each of the {len(wanted)} classes.")
    roomy = len(wanted) <= _MOST_LARGE_PANELS
    across, up, grid = scene.grid(240 if roomy else 120)
    chances = prediction.posteriors(scene.model, grid)
    for k, panel in zip(wanted.tolist(), axes, strict=False):
        chance = chances[:, k].reshape(across.shape)
        image = scene.paint(
            scene.frame(panel), chance, cmap=style.shades("#4ba3d6"), vmin=0, vmax=1
        )
        if chance.min() < 0.5 < chance.max():
            panel.contour(across, up, chance, [0.5], colors=style.colour(0), linewidths=0.9)
        own = scene.spots[scene.groups == k]
        size = float(np.clip(40 / max(len(own), 1) ** 0.5, 1.5, 4.5)) * (1 if roomy else 0.4)
        panel.plot(*own.T, style.marker(k), ms=size, color=style.INK, mew=0, alpha=0.7)
        panel.set_title(f"P({plain(labels[k], 20)})", loc="left", size=10, **style.LITERAL)
        if ax is None:
            panel.label_outer()
    used = axes[: len(wanted)]
    bar = used[0].figure.colorbar(
        image, ax=used, shrink=0.7, aspect=25, pad=0.02, ticks=[0, 0.5, 1]
    )
    bar.ax.tick_params(color=style.RULE, labelcolor=style.FAINT, labelsize=9)
    bar.outline.set_visible(False)
    style.as_percent(bar.ax.yaxis)
    return used


def projection(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """The rows along the first two discriminant directions; where there is one, as histograms.

    >>> from posteriori import GaussianNB, datasets
    >>> X, y = datasets.two_classes()
    >>> projection(GaussianNB().fit(X, y), X, y).get_xlabel()
    'discriminant'
    """
    fitted, batch = model_of(model), batch_of(model, X, y)
    fisher, scaled = fisher_of(fitted)
    if len(names := axis_names(fisher)) > 1:
        return densities(fitted, batch, columns=DISCRIMINANT, ax=ax)
    if not names or batch is None:
        raise ValueError("A projection needs rows, and at least 2 classes whose means differ.")
    batch = thinned(batch, min(_MOST_IN_HISTOGRAM, 2**23 // batch.numeric.shape[1] + 1))
    modelled, rows = fisher.gaussians.columns, scaled(batch)
    along, name = fisher.coordinates(rows, 1)[0], names[0]
    if len(modelled) == 1:  # A lone column reads best in its own units.
        along = as_rows(batch.numeric[:])[:, modelled[0]]
        name = fitted.schema.names_of(Kind.NUMERIC)[modelled[0]]
    placed = ~np.isnan(rows[:, modelled]).all(axis=1)
    along, groups = along[placed], groups_of(batch, fitted.classes)[placed]
    low, high = np.quantile(along, [0.001, 0.999], method="nearest")
    edges = np.histogram_bin_edges(along, int(np.clip(len(along) ** 0.5, 10, 60)), (low, high))
    ax, found = style.prepare(ax, name, "rows"), np.unique(groups)
    handles = []
    for k in found:
        counts, shade = (
            np.histogram(along[groups == k], edges)[0],
            style.FAINT if k < 0 else style.colour(k),
        )
        hatch = ("", "///", "\\\\\\", "...")[max(k, 0) % 4]
        handles.append(
            ax.stairs(counts, edges, fill=True, fc=(shade, 0.3), ec=shade, lw=1.2, hatch=hatch)
        )
    style.legend(
        ax,
        handles,
        ["other" if k < 0 else fitted.classes[k] for k in found],
        ncols=-(-len(found) // 10),
    )
    return ax


def _mark_regions(scene: Scene, ax: Axes, across: Array, up: Array, chosen: Array) -> None:
    """Where colours repeat, each region gets a border, and a name at its innermost point."""
    from scipy.ndimage import distance_transform_edt

    found, homes = np.intersect1d(scene.shown, chosen), []
    for k in found:
        ax.contour(across, up, (chosen == k) * 1.0, [0.5], colors="white", linewidths=0.8, zorder=1)
        innermost = distance_transform_edt(np.pad(chosen == k, 1))[1:-1, 1:-1].argmax()
        homes.append((across.flat[innermost], up.flat[innermost]))
    if homes:
        scene.name_places(ax, found, np.array(homes))


def _panels(count: int) -> Array:
    columns = count if count <= 4 else int(np.ceil((1.3 * count) ** 0.5))
    rows, side = -(-count // columns), 3.0 if count <= _MOST_LARGE_PANELS else 1.8
    axes = style.new_axes((side * columns + 1, side * rows + 0.3), rows, columns)
    for spare in axes[count:]:
        spare.remove()
    return axes[:count]
