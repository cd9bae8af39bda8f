"""Pictures of the classes over a plane."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from posteriori.analysis.wording import plain
from posteriori.model import prediction
from posteriori.model.wording import listing
from posteriori.plot import style
from posteriori.plot.scene import Scene
from posteriori.tables.batch import Array
from posteriori.tables.levels import locate

_MOST_PANELS = 36
_MOST_LARGE_PANELS = 8
# The strength of a region's colour, from a guess to certainty. Rows must show against both.
_PALEST = 0.05
_DEEPEST = 0.4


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

    Parameters
    ----------
    model : fitted classifier
    X : array or data frame of shape (n_samples, n_features), optional
        Rows to draw over the model.
    y : array-like of shape (n_samples,), optional
        Their labels.
    columns : two names or positions, or "discriminant", optional
        The plane, with other columns marginalised, or Fisher's. By default, the pair of columns
        that best tells the classes apart.
    extent : (left, right, bottom, top), optional
        The part of the plane to show.
    ax : Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from posteriori import GaussianNB, datasets
    >>> X, y = datasets.three_classes()
    >>> densities(GaussianNB().fit(X, y), X, y).get_xlabel()
    'x0'
    """
    return Scene.of(model, X, y, columns, extent).draw(ax)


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
    """Where each class is predicted, in a colour that is deeper where the model is surer.

    Parameters
    ----------
    model : fitted classifier
    X : array or data frame of shape (n_samples, n_features), optional
        Rows to draw over the model.
    y : array-like of shape (n_samples,), optional
        Their labels.
    columns : two names or positions, or "discriminant", optional
        The plane, with other columns marginalised, or Fisher's. By default, the pair of columns
        that best tells the classes apart.
    extent : (left, right, bottom, top), optional
        The part of the plane to show.
    min_typicality : float, default=0.01
        Places less typical than this stay blank.
    ax : Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from posteriori import GaussianNB, datasets
    >>> X, y = datasets.three_classes()
    >>> ax = regions(GaussianNB().fit(X, y), X, y, extent=(-20, 20, -20, 20), min_typicality=0)
    """
    if not 0 <= min_typicality <= 1:
        raise ValueError(f"min_typicality must be from 0 to 1, not {min_typicality!r}.")
    scene = Scene.of(model, X, y, columns, extent)
    ax = scene.frame(ax)
    across, up, grid = scene.grid(400)
    chances = prediction.posteriors(scene.model, grid)
    chosen = prediction.decide(scene.model, chances)
    is_typical = np.ones(len(grid), bool)
    if min_typicality:
        is_typical = prediction.typicality(scene.model, grid) >= min_typicality
    tints = _tints(chances, chosen, int(np.count_nonzero(scene.model.priors)))
    tints[~is_typical] = 1.0  # White.
    scene.paint(ax, tints.reshape(*across.shape, 3))
    scene.draw_rows(ax)
    if len(scene.shown) <= style.MOST_IN_LEGEND:
        scene.name_classes(ax)
    else:
        winners = np.where(is_typical, chosen, -1).reshape(across.shape)
        _mark_regions(scene, ax, across, up, winners)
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
    """A panel for each class of its probability, with a line at 50%.

    Parameters
    ----------
    model : fitted classifier
    X : array or data frame of shape (n_samples, n_features), optional
        Rows to draw over the model.
    y : array-like of shape (n_samples,), optional
        Their labels.
    columns : two names or positions, or "discriminant", optional
        The plane, with other columns marginalised, or Fisher's. By default, the pair of columns
        that best tells the classes apart.
    extent : (left, right, bottom, top), optional
        The part of the plane to show.
    classes : list of labels, optional
        The classes to show, 36 at most. By default, all.
    ax : array-like of Axes, optional
        One for each panel.

    Returns
    -------
    ndarray of Axes

    Examples
    --------
    >>> from posteriori import GaussianNB, datasets
    >>> X, y = datasets.three_classes()
    >>> [ax.get_title("left") for ax in posteriors(GaussianNB().fit(X, y), X, y)]
    ['P(A)', 'P(B)', 'P(C)']
    """
    scene = Scene.of(model, X, y, columns, extent)
    labels = scene.model.classes
    wanted = _wanted_classes(labels, classes)
    axes = _panels(len(wanted)) if ax is None else np.ravel(ax)
    if len(axes) < len(wanted):
        raise ValueError(f"ax must hold one Axes for each of the {len(wanted)} classes.")
    axes = axes[: len(wanted)]

    are_large = len(wanted) <= _MOST_LARGE_PANELS
    across, up, grid = scene.grid(240 if are_large else 120)
    chances = prediction.posteriors(scene.model, grid)
    for k, panel in zip(wanted.tolist(), axes, strict=True):
        chance = chances[:, k].reshape(across.shape)
        scene.frame(panel)
        image = scene.paint(panel, chance, cmap=style.shades("#4ba3d6"), vmin=0, vmax=1)
        if chance.min() < 0.5 < chance.max():
            panel.contour(across, up, chance, [0.5], colors=style.colour(0), linewidths=0.9)
        _draw_own_rows(scene, panel, k, scale=1 if are_large else 0.4)
        panel.set_title(f"P({plain(labels[k], 20)})", loc="left", size=10, **style.LITERAL)
        if ax is None:
            panel.label_outer()
    _add_colour_bar(axes, image)
    return axes


def _tints(chances: Array, chosen: Array, n_possible: int) -> Array:
    """Return (cells, 3) RGB: each chosen class's colour, mixed with less white the surer it is."""
    guess = 1 / max(n_possible, 2)
    chance_of_chosen = chances[np.arange(len(chosen)), chosen]
    sureness = ((chance_of_chosen - guess) / (1 - guess)).clip(0)
    depth = _PALEST + (_DEEPEST - _PALEST) * sureness
    colours = np.array([to_rgb(style.colour(k)) for k in range(chances.shape[1])])
    return 1 - depth[:, None] * (1 - colours[chosen])


def _wanted_classes(labels: Array, given: Any) -> Array:
    """Return the positions of the classes that get a panel: those given, or else all."""
    if given is None:
        wanted = np.arange(len(labels))
    else:
        wanted = locate(labels, np.array(given, object, ndmin=1))
    if not 0 < len(wanted) <= _MOST_PANELS or (wanted < 0).any():
        raise ValueError(f"Give classes=, with 1 to {_MOST_PANELS} of {listing(labels, 12)}.")
    return wanted


def _draw_own_rows(scene: Scene, ax: Axes, k: int, scale: float) -> None:
    """Draw the rows of class k, with smaller marks the more there are."""
    x, y = scene.spots[scene.labels == k].T
    size = float(np.clip(40 / max(len(x), 1) ** 0.5, 1.5, 4.5)) * scale
    ax.plot(x, y, style.marker(k), markersize=size, color=style.INK, markeredgewidth=0, alpha=0.7)


def _add_colour_bar(axes: Array, image: Any) -> None:
    figure = axes[0].figure
    bar = figure.colorbar(image, ax=axes, shrink=0.7, aspect=25, pad=0.02, ticks=[0, 0.5, 1])
    bar.ax.tick_params(color=style.RULE, labelcolor=style.FAINT, labelsize=9)
    bar.outline.set_visible(False)
    style.as_percent(bar.ax.yaxis)


def _mark_regions(scene: Scene, ax: Axes, across: Array, up: Array, chosen: Array) -> None:
    """Give each region a border, and a name at its innermost point, since colours repeat."""
    from scipy.ndimage import distance_transform_edt

    found = np.intersect1d(scene.shown, chosen)
    homes = []
    for k in found:
        region = (chosen == k).astype(np.float64)
        ax.contour(across, up, region, [0.5], colors="white", linewidths=0.8, zorder=1)
        # The padding makes the edge of the view a border too.
        to_border = distance_transform_edt(np.pad(region, 1))[1:-1, 1:-1]
        innermost = to_border.argmax()
        homes.append((across.flat[innermost], up.flat[innermost]))
    if homes:
        scene.name_places(ax, found, np.array(homes))


def _panels(count: int) -> Array:
    """Return so many new axes: in one line, or in a grid that is a little wider than high."""
    columns = count if count <= 4 else math.ceil(math.sqrt(1.3 * count))
    rows = math.ceil(count / columns)
    side = 3.0 if count <= _MOST_LARGE_PANELS else 1.8
    axes = style.new_axes((side * columns + 1, side * rows + 0.3), rows, columns)
    for spare in axes[count:]:
        spare.remove()
    return axes[:count]
