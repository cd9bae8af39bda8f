"""Pictures of rows along the discriminant directions."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from posteriori.analysis.canonical import Canonical, canonical
from posteriori.analysis.plane import DISCRIMINANT, Plane, axis_names, fisher_of, points
from posteriori.analysis.scores import centroids_of, folds_of, held_out_scores, is_wide
from posteriori.analysis.task import Fold, Task
from posteriori.analysis.wording import plain
from posteriori.kernels.compiler import as_rows
from posteriori.model import prediction
from posteriori.model.model import Model
from posteriori.model.rule import DecisionRule
from posteriori.plot import style
from posteriori.plot.inputs import batch_of, model_of, thinned
from posteriori.plot.planes import densities
from posteriori.plot.scene import FLATTERED, Scene, moved_apart
from posteriori.specifications import Quadratic
from posteriori.tables.batch import Array, Batch, Labels
from posteriori.tables.levels import class_indices
from posteriori.tables.schema import Kind, Schema

_MOST_IN_HISTOGRAM = 50_000  # Rows. More would not change its look.
_MAX_HISTOGRAM_CELLS = 2**23  # Of those rows: 64 MB.
_HATCHES = ("", "///", "\\\\\\", "...")
_NAME_LOOK: dict[str, Any] = {"size": 8.5, "color": style.INK} | style.LITERAL
_HELD_OUT = "Held-out scores: each row is placed by a model that did not see it"


def projection(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """The rows along the first two discriminant directions; where there is one, as histograms.

    With under ten rows a column, the directions pull the model's own rows apart even in noise.
    Those rows are then placed by five-fold cross-validation, and the figure says so.

    Parameters
    ----------
    model : fitted classifier
    X : array or data frame of shape (rows, columns)
        They count as the model's own rows if each class has as many as it was fitted on.
    y : array-like of shape (rows,), optional
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from posteriori import GaussianNB, datasets
    >>> X, y = datasets.two_classes()
    >>> projection(GaussianNB().fit(X, y), X, y).get_xlabel()
    'discriminant'
    """
    fitted = model_of(model)
    batch = batch_of(model, X, y)
    fisher, _ = fisher_of(fitted)
    names = axis_names(fisher)
    if not names or (batch is None and len(names) == 1):
        raise ValueError("A projection needs rows, and at least 2 classes whose means differ.")
    if batch is not None and is_wide(fitted) and _seems_fitted_on(fitted, batch):
        return held_out(fitted, _folds(fitted, batch), ax)
    if len(names) > 1 or batch is None:
        return densities(fitted, batch, columns=DISCRIMINANT, ax=ax)
    return _along_one_direction(fitted, batch, names[0], ax)


def _seems_fitted_on(model: Model, batch: Batch) -> bool:
    """Return whether there are as many rows, in each class, as the model was fitted on."""
    if len(batch) != model.sizes.sum():
        return False
    if not batch.labels:
        return True
    truth = class_indices(batch, model.classes)
    return np.array_equal(np.bincount(truth[truth >= 0], minlength=len(model.sizes)), model.sizes)


def _folds(model: Model, batch: Batch) -> Iterable[Fold]:
    """Return the model refitted on folds of the rows. Its decisions stand in for absent labels."""
    if batch.labels is None:
        truth = prediction.decisions(model, batch)
    else:
        truth = class_indices(batch, model.classes)
    rows = replace(batch, labels=Labels(truth, model.classes))
    return folds_of(Task(model.specification, model.schema, DecisionRule(), rows))


def _along_one_direction(model: Model, batch: Batch, name: str, ax: Axes | None) -> Axes:
    """Draw histograms of the rows along the model's only discriminant direction."""
    width = batch.numeric.shape[1]
    batch = thinned(batch, min(_MOST_IN_HISTOGRAM, _MAX_HISTOGRAM_CELLS // width + 1))
    fisher, scaled = fisher_of(model)
    modelled = fisher.gaussians.columns
    cells = scaled(batch)
    if len(modelled) == 1:  # A lone column reads best in its own units.
        along = as_rows(batch.numeric[:])[:, modelled[0]]
        name = model.schema.names_of(Kind.NUMERIC)[modelled[0]]
    else:
        along = fisher.coordinates(cells, 1)[0]
    has_number = ~np.isnan(cells[:, modelled]).all(axis=1)
    truth = class_indices(batch, model.classes)
    ax = _histograms(along[has_number], truth[has_number], model.classes, name, ax)
    return style.remark(ax, FLATTERED) if is_wide(model) else ax


def held_out(model: Model, folds: Iterable[Fold], ax: Axes | None = None) -> Axes:
    """Draw the folds' rows, in the orientation of the model of all of them."""
    scores, truth = held_out_scores(folds, centroids_of(model))
    names = ["discriminant 1", "discriminant 2"] if scores.shape[1] > 1 else ["discriminant"]
    return style.remark(_scores(scores, truth, model.classes, names, ax), _HELD_OUT)


def biplot(
    result: Any, X: Any = None, y: Any = None, *, most: int = 10, ax: Axes | None = None
) -> Axes:
    """Canonical scores by class, with an arrow for each column's structure coefficients.

    With one function, the scores are histograms and the arrows lie below them. As in `projection`,
    the scores are held-out ones where there are under ten rows a column.

    Parameters
    ----------
    result : Canonical, or a fitted classifier that says which columns of X are numeric
    X : array or data frame of shape (rows, columns), optional
    y : array-like of shape (rows,), optional
    most : int, default=10
        Only this many of the longest arrows are drawn.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import posteriori
    >>> ax = biplot(posteriori.canonical(*posteriori.datasets.three_classes()))
    """
    found = _canonical_of(result, X, y)
    if not isinstance(most, int | np.integer) or most < 1:
        raise ValueError(f"most must be a positive integer, not {most!r}.")
    remarks = []
    if is_wide(found.task.fit()):
        scores, truth = held_out_scores(folds_of(found.task), found.centroids)
        remarks.append(_HELD_OUT)
    else:
        scores = found.scores
        truth = found.task.truth
    shares = enumerate(found.shares[:2], 1)
    names = [f"function {number} ({share:.1%})" for number, share in shares]
    if len(names) < 2:
        names = ["discriminant function"]
    ax = _scores(scores, truth, found.classes, names, ax, around_zero=True)

    loadings = found.structure[:, :2]
    longest = np.argsort(-np.linalg.norm(loadings, axis=1), kind="stable")[:most]
    columns = [plain(found.columns[j], 20) for j in longest]
    if len(names) > 1:
        _arrows(ax, loadings[longest], columns)
    else:
        _arrows_below(ax, loadings[longest], columns)
    if most < len(loadings):
        remarks.append(f"The {most} largest of {len(loadings):,} loadings")
    return style.remark(ax, "\n".join(remarks))


def _canonical_of(result: Any, X: Any, y: Any) -> Canonical:
    """Return a canonical analysis as it is, or make one of X and y as a classifier reads them."""
    if isinstance(result, Canonical):
        if X is not None or y is not None:
            raise ValueError("A result of canonical holds its rows, so X and y cannot apply.")
        return result
    schema = model_of(result).schema
    batch = batch_of(result, X, y)
    if batch is None or batch.labels is None:
        raise ValueError("Give X and y with the model, or give a result of canonical.")
    return canonical(schema, batch)


def _scores(
    scores: Array,
    truth: Array,
    classes: Array,
    names: Sequence[str],
    ax: Axes | None,
    around_zero: bool = False,
) -> Axes:
    """Draw scores in a plane, inside each class's outline; along one direction, as histograms."""
    if not len(scores):
        raise ValueError("There are too few rows to place any by a model of the others.")
    if len(names) == 1:
        return _histograms(scores[:, 0], truth, classes, names[0], ax)
    # The outlines are those of a Gaussian for each class, fitted to the scores themselves.
    batch = replace(points(scores[:, :2].copy()), labels=Labels(truth, classes))
    schema = Schema(tuple(names), (Kind.NUMERIC,) * 2)
    model = Task(Quadratic(), schema, DecisionRule(), batch).fit()
    scene = Scene.on(Plane(model, lambda rows: rows.numeric[:]), batch)
    if around_zero:  # One scale for both axes, so that distances and angles are true.
        reach_across, reach_up = np.abs(scene.extent).reshape(2, 2).max(axis=1)
        across = max(reach_across, reach_up)
        up = max(reach_up, 0.7 * reach_across)  # So that the figure is never very flat.
        scene = replace(scene, given_extent=(-across, across, -up, up))
    ax = scene.draw(ax)
    ax.set_aspect("equal" if around_zero else "auto")
    return ax


def _histograms(along: Array, truth: Array, classes: Array, name: str, ax: Axes | None) -> Axes:
    """Draw a histogram of each class's values, in bins that they all share."""
    low, high = np.quantile(along, [0.001, 0.999], method="nearest")
    n_bins = int(np.clip(len(along) ** 0.5, 10, 60))
    edges = np.histogram_bin_edges(along, n_bins, (low, high))
    ax = style.prepare(ax, name, "rows")
    found = np.unique(truth)
    handles = []
    for k in found:
        counts = np.histogram(along[truth == k], edges)[0]
        shade = style.FAINT if k < 0 else style.colour(k)
        hatch = _HATCHES[max(k, 0) % len(_HATCHES)]
        handles.append(
            ax.stairs(counts, edges, fill=True, fc=(shade, 0.3), ec=shade, lw=1.2, hatch=hatch)
        )
    labels = ["other" if k < 0 else classes[k] for k in found]
    style.legend(ax, handles, labels, ncols=math.ceil(len(found) / 10))
    return ax


def _arrows(ax: Axes, loadings: Array, names: list[str]) -> None:
    """Draw an arrow from the origin for each column, with its name beside the tip."""
    reach = np.array([ax.get_xlim()[1], ax.get_ylim()[1]])  # The axes are centred on 0.
    stretch = 0.75 / (np.abs(loadings) / reach).max()
    tips = loadings * stretch
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.75, "pad": 0.8}
    for tip, place, name in zip(tips, _name_places(tips, names, reach), names, strict=True):
        _arrow(ax, (0, 0), tip)
        across, up = np.column_stack([tip, place])
        ax.plot(across, up, color=style.FAINT, linewidth=0.5, linestyle=":", zorder=4)
        x, y = place
        ax.text(x, y, name, ha="center", va="center", bbox=box, zorder=6, **_NAME_LOOK)
    _add_loading_scale(ax, "top", stretch)
    _add_loading_scale(ax, "right", stretch)


def _name_places(tips: Array, names: list[str], reach: Array) -> Array:
    """Return (names, 2) centres just beyond the arrows' tips, inside the axes and apart."""
    sizes = np.array([[0.016 * len(name) + 0.02, 0.055] for name in names])  # Shares of the axes.
    # From a tip, a name goes on along its arrow until its box is clear of the tip. Here the axes
    # run from -1 to 1, so `sizes` are the distances from a box's centre to its edges.
    onward = tips / np.abs(tips / sizes).max(axis=1, keepdims=True).clip(1e-12)
    homes = (tips / reach + onward).clip(sizes - 1, 1 - sizes)
    return moved_apart(homes / 2, sizes) * 2 * reach


def _arrows_below(ax: Axes, loadings: Array, names: list[str]) -> None:
    """Draw an arrow for each column, one under another, below the histograms."""
    reach = np.abs(ax.get_xlim()).max()
    top = ax.get_ylim()[1]
    stretch = 0.9 * reach / np.abs(loadings).max()
    step = top / 9
    for line, (loading, name) in enumerate(zip(loadings[:, 0], names, strict=True), 1):
        height = -line * step
        _arrow(ax, (0, height), (loading * stretch, height))
        # The name is at the arrow's tail, on the side away from its tip.
        side = "right" if loading > 0 else "left"
        gap = -5 if loading > 0 else 5
        look: dict[str, Any] = {"textcoords": "offset points", "ha": side, "va": "center"}
        ax.annotate(name, (0, height), (gap, 0), **look, **_NAME_LOOK)
    ax.set_yticks([tick for tick in ax.get_yticks() if 0 <= tick <= top])
    ax.set(xlim=(-reach, reach), ylim=(-(len(names) + 0.7) * step, top))
    _add_loading_scale(ax, "top", stretch)


def _arrow(ax: Axes, tail: Any, tip: Any) -> None:
    look = {"arrowstyle": "-|>", "color": style.INK, "linewidth": 1, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", tuple(tip), tuple(tail), arrowprops=look, zorder=7)


def _add_loading_scale(ax: Axes, side: Any, stretch: float) -> None:
    """Add a second axis, on which the arrows' lengths read as loadings."""
    add = ax.secondary_xaxis if side == "top" else ax.secondary_yaxis
    scale = add(side, (lambda at: np.divide(at, stretch), lambda at: np.multiply(at, stretch)))
    scale.set_ticks(np.linspace(-1, 1, 5 if stretch < 2 * ax.get_xlim()[1] else 21))
    scale.tick_params(color=style.RULE, labelcolor=style.FAINT, labelsize=8)
    set_label = scale.set_xlabel if side == "top" else scale.set_ylabel
    set_label("loading", color=style.FAINT, size=8.5)
    scale.spines[:].set_color(style.RULE)
