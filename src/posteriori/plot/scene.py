"""A plane, the rows on it and the part of it in view: what every picture of a plane starts from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from posteriori.analysis.plane import Plane, alone, density_of, plane_of, points
from posteriori.analysis.scores import is_wide
from posteriori.analysis.wording import plain
from posteriori.model import prediction
from posteriori.model.model import Model
from posteriori.plot import style
from posteriori.plot.inputs import batch_of, model_of, thinned
from posteriori.tables.batch import Array, Batch
from posteriori.tables.levels import class_indices

MOST_POINTS = 4000  # More would hide each other.
MOST_OUTLINED = 60  # Classes, likewise.
_MOST_CELLS = 2**22  # Of a grid times its classes.
_DRAWS = 2000  # Of each class. They place the line around 90% of it to within about a point.
# The view holds each class but for this share on each side. That is the bulk.
_SHARE_OUT_OF_VIEW = 0.015
_MOST_WIDTHS_AWAY = 1.5  # It also holds the rows within so many widths of the bulk from its middle.
_MARGIN_SHARE = 0.07  # Of what it holds, added on each side.
FLATTERED = "With so many columns, the rows fitted on lie further apart than new ones"


@dataclass(frozen=True)
class Scene:
    """A model of two columns, and some rows to draw over it."""

    model: Model
    spots: Array  # (rows, 2)
    labels: Array  # The position of each spot's class, or -1 where the model knows none.
    n_rows: int  # Before they were thinned to the spots.
    given_extent: Any = None
    remark: str = ""

    @staticmethod
    def of(estimator: Any, X: Any, y: Any, columns: Any, extent: Any = None) -> "Scene":
        """Return the scene that a public function's arguments ask for."""
        model = model_of(estimator)
        batch = batch_of(estimator, X, y)
        scene = Scene.on(plane_of(model, columns, batch), batch, extent)
        is_fisher = isinstance(columns, str) and is_wide(model)
        return replace(scene, remark=FLATTERED) if is_fisher else scene

    @staticmethod
    def on(plane: Plane, batch: Batch | None, extent: Any = None) -> "Scene":
        """Return the scene of some rows, without those that have no place on the plane."""
        if batch is None:
            return Scene(plane.model, np.empty((0, 2)), np.empty(0, np.int64), 0, extent)
        shown = thinned(batch, MOST_POINTS)
        spots = plane.locate(shown)
        labels = class_indices(shown, plane.model.classes)
        is_placed = np.isfinite(spots).all(axis=1)
        return Scene(plane.model, spots[is_placed], labels[is_placed], len(batch), extent)

    @cached_property
    def shown(self) -> Array:
        """The classes to outline and name: those with rows, or the largest of very many."""
        largest = np.argsort(-self.model.weights, kind="stable")[:MOST_OUTLINED]
        return np.sort(largest[self.model.weights[largest] > 0])

    @cached_property
    def draws(self) -> Array:
        """(shown classes, draws, 2): random points of each class."""
        labels = self.shown.repeat(_DRAWS)
        random = np.random.default_rng(0)
        columns = density_of(self.model).sample(self.model.schema, labels, random)
        return np.transpose(list(columns.values())).reshape(-1, _DRAWS, 2)

    @cached_property
    def extent(self) -> tuple[float, float, float, float]:
        """(left, right, bottom, top) of the view: every class's bulk, and all but wild rows."""
        if self.given_extent is not None:
            return _checked_extent(self.given_extent)
        bulk = np.quantile(
            self.draws, [_SHARE_OUT_OF_VIEW, 1 - _SHARE_OUT_OF_VIEW], axis=1
        ).reshape(-1, 2)
        offsets = np.abs(self.spots - np.median(bulk, axis=0))
        is_near = (offsets <= _MOST_WIDTHS_AWAY * np.ptp(bulk, axis=0)).all(axis=1)
        in_view = np.vstack([bulk, self.spots[is_near]])
        low = in_view.min(axis=0)
        high = in_view.max(axis=0)
        margin = np.where(high > low, _MARGIN_SHARE * (high - low), 1.0)
        left, bottom = (low - margin).tolist()
        right, top = (high + margin).tolist()
        return left, right, bottom, top

    def grid(self, side: int) -> tuple[Array, Array, Batch]:
        """Return the (side, side) coordinates of an image's cells, and those cells as rows."""
        side = min(side, int((_MOST_CELLS / len(self.model.classes)) ** 0.5))
        steps = (np.arange(side) + 0.5) / side
        left, right, bottom, top = self.extent
        x, y = np.meshgrid(left + steps * (right - left), bottom + steps * (top - bottom))
        return x, y, points(np.c_[x.ravel(), y.ravel()])

    def frame(self, ax: Axes | None) -> Axes:
        """Return the given axes or new ones, set to the view and labelled with its columns."""
        x, y = self.model.schema.names
        ax = style.prepare(ax, x, y)
        ax.set(xlim=self.extent[:2], ylim=self.extent[2:])
        ax.locator_params(nbins=6)
        return ax

    def draw(self, ax: Axes | None) -> Axes:
        """Draw the rows, inside the outlines of their classes."""
        ax = self.frame(ax)
        self.draw_rows(ax)
        self.draw_outlines(ax)
        self.name_classes(ax)
        return ax

    def paint(self, ax: Axes, image: Array, **options: Any) -> Any:
        """Fill the view with an image whose cells are those of `grid`."""
        look: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "bilinear"}
        return ax.imshow(image, extent=self.extent, **look | options)

    def draw_rows(self, ax: Axes) -> None:
        style.remark(ax, self.remark)
        crowded = len(self.shown) > style.MOST_IN_LEGEND
        style.scatter(ax, self.spots, self.labels, strength=0.6 if crowded else 1.0)
        shares = self._as_shares(self.spots)
        n_in_view = ((shares >= 0) & (shares <= 1)).all(axis=1).sum()
        if n_in_view < self.n_rows:
            style.footnote(ax, f"{n_in_view:,} of {self.n_rows:,} rows shown")

    def draw_outlines(self, ax: Axes) -> None:
        """Draw lines of equal density around half of each class, and nine tenths of a few."""
        # From the share of a class that a line holds, to its width.
        lines = {0.9: 0.9, 0.5: 1.8} if len(self.shown) <= style.MOST_IN_LEGEND else {0.5: 1.3}
        block = density_of(self.model)
        if block.is_normal and len(block.gaussians.columns) == 2:
            self._draw_ellipses(ax, lines)
        else:
            self._draw_contours(ax, lines)

    def _draw_ellipses(self, ax: Axes, lines: dict[float, float]) -> None:
        gaussians = density_of(self.model).gaussians
        angles = np.linspace(0, 2 * np.pi, 121)
        circle = np.c_[np.cos(angles), np.sin(angles)]
        for k in self.shown:
            rim = circle @ np.linalg.cholesky(gaussians.covariance.dense()[k]).T
            for mass, width in lines.items():
                # In a plane, a Gaussian holds 1 - exp(-r^2 / 2) within r deviations.
                radius = np.sqrt(-2 * np.log1p(-mass))
                x, y = (gaussians.means[k] + radius * rim).T
                ax.plot(x, y, color=style.colour(k), linewidth=width, zorder=3)

    def _draw_contours(self, ax: Axes, lines: dict[float, float]) -> None:
        """Draw each line at the density that so large a share of the class's draws exceed."""
        x, y, grid = self.grid(220)
        density = self._density
        on_grid = prediction.log_likelihoods(density, grid)
        for k, draws in zip(self.shown, self.draws, strict=True):
            at_draws = prediction.log_likelihoods(density, points(draws))[:, k]
            ax.contour(
                x,
                y,
                on_grid[:, k].reshape(x.shape),
                np.quantile(at_draws, 1 - np.array(list(lines))),
                colors=style.colour(k),
                linewidths=list(lines.values()),
                linestyles="solid",
                zorder=3,
            )

    def name_classes(self, ax: Axes) -> None:
        """Add a legend for a few classes, or name many where they lie."""
        if len(self.shown) <= style.MOST_IN_LEGEND:
            style.class_legend(ax, self.model.classes, self.shown, self._emptiest_corner)
        else:
            self.name_places(ax, self.shown, np.median(self.draws, axis=1))

    def name_places(self, ax: Axes, classes: Array, homes: Array) -> None:
        """Write each class's name as near as there is room to its place in (classes, 2) `homes`."""
        names = [plain(label, 14) for label in self.model.classes[classes]]
        sizes = np.array([[0.016 * len(name) + 0.022, 0.05] for name in names])
        places = (
            self._lower_left + moved_apart(self._as_shares(homes), sizes) * self._width_and_height
        )
        look: dict[str, Any] = {"ha": "center", "va": "center", "size": 8, "weight": "bold"}
        look |= style.LITERAL
        for k, name, (x, y) in zip(classes, names, places, strict=True):
            box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": style.colour(k), "alpha": 0.9}
            ax.text(x, y, name, color=style.INK, bbox=box, clip_on=True, zorder=5, **look)

    @property
    def _lower_left(self) -> Array:
        return np.array(self.extent[::2])

    @property
    def _width_and_height(self) -> Array:
        return np.array(self.extent[1::2]) - self._lower_left

    def _as_shares(self, spots: Array) -> Array:
        """Return (rows, 2) coordinates as shares of the view's width and height."""
        return (spots - self._lower_left) / self._width_and_height

    @property
    def _emptiest_corner(self) -> str:
        """The place for a legend. Matplotlib's own choice would overlook contours and regions."""
        places = self._as_shares(np.vstack([self.spots, *self.draws[:, :200]]))
        corners = {"upper right": (1, 1), "upper left": (0, 1), "lower left": (0, 0)}

        def n_covered(corner: str) -> int:
            return int((np.abs(places - corners[corner]) < 0.3).all(axis=1).sum())

        return min(corners, key=n_covered)

    @property
    def _density(self) -> Model:
        """The density that rows are drawn from, without the weights and fading of a score."""
        return alone(self.model, density_of(self.model).unweighted)


def _checked_extent(given: Any) -> tuple[float, float, float, float]:
    edges = np.ravel(given).astype(np.float64).tolist()
    if len(edges) == 4 and np.isfinite(edges).all():
        left, right, bottom, top = edges
        if left < right and bottom < top:
            return left, right, bottom, top
    raise ValueError(f"extent must be (left, right, bottom, top), not {edges}.")


def moved_apart(homes: Array, sizes: Array) -> Array:
    """Return centres near `homes` at which boxes of these sizes no longer cover each other.

    All three are (boxes, 2). Two boxes that overlap push each other along the axis on which they
    overlap less, a little in each round.
    """
    places = homes + 1e-6 * np.arange(len(homes))[:, None]  # So that equal homes can part.
    least_distances = (sizes + sizes[:, None]) / 2
    for _ in range(100):
        offsets = places[:, None] - places
        overlaps = (least_distances - np.abs(offsets)).clip(0)
        is_lesser = overlaps == overlaps.min(axis=2, keepdims=True)
        pushes = np.where(is_lesser, np.sign(offsets) * overlaps, 0.0)
        places = places + 0.3 * pushes.sum(axis=1)
    return places
