"""The report's figures, drawn without pyplot and embedded as images."""

import warnings
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from io import BytesIO

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from posteriori import plot
from posteriori.analysis.plane import axis_names, density_of, fisher_of
from posteriori.model.model import Model
from posteriori.plot.projections import held_out
from posteriori.report.study import Study
from posteriori.tables.schema import Kind

_MOST_IN_MATRIX = 200  # Classes. With more, a cell of the confusion matrix is under 3 points wide.
_MOST_BESIDE = 14  # With more, the matrix needs the page's whole width.
_SIZE = (5.2, 4.2)  # In inches.
# Text stays text, so the browser's fonts supply any script; the salt makes pages repeatable.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "posteriori"}


def figures(study: Study) -> dict[str, str]:
    """Return the figures that this table allows, as data addresses by name."""
    return _figures_of_results(study) | _figures_of_rows(study)


def _figures_of_results(study: Study) -> dict[str, str]:
    """Return the figures of how well held-out rows were predicted."""
    found = study.evaluation
    drawn = {"reliability": _image(partial(plot.reliability, found))}
    if len(study.model.classes) <= _MOST_IN_MATRIX:
        size = (7.5, 7.2) if is_crowded(study) else _SIZE
        drawn["confusion"] = _image(partial(plot.confusion, found), size)
    if study.curve:
        drawn["curve"] = _image(partial(plot.learning_curve, study.curve))
    if not np.isnan(found.auc):
        drawn["roc"] = _image(partial(plot.roc, found))
        drawn["precision_recall"] = _image(partial(plot.precision_recall, found))
    return drawn


def _figures_of_rows(study: Study) -> dict[str, str]:
    """Return the figures of where the rows lie, which need numeric columns."""
    model = study.model
    batch = study.task.batch
    if not model.schema.positions(Kind.NUMERIC):
        return {}
    drawn = {}
    width = len(density_of(model).gaussians.columns)
    if width > 1:
        drawn["densities"] = _image(partial(plot.densities, model, batch))
        drawn["regions"] = _image(partial(plot.regions, model, batch))
    if width and _has_discriminant_direction(model):
        if study.is_flattered:
            with suppress(ValueError):  # The folds of a tiny table may have no direction.
                drawn["projection"] = _image(partial(held_out, model, study.folds))
        elif width != 2:  # Two columns are shown in full already.
            drawn["projection"] = _image(partial(plot.projection, model, batch))
    if study.canonical and not study.is_flattered:
        drawn["biplot"] = _image(partial(plot.biplot, study.canonical), (6.4, 5))
    return drawn


def _has_discriminant_direction(model: Model) -> bool:
    fisher, _ = fisher_of(model)
    return bool(axis_names(fisher))


def is_crowded(study: Study) -> bool:
    """Return whether the confusion matrix needs the page's whole width."""
    return len(study.task.classes) > _MOST_BESIDE


def _image(draw: Callable[..., object], size: tuple[float, float] = _SIZE) -> str:
    """Return what a plotting function draws on new axes, as the data address of an SVG."""
    with matplotlib.rc_context(_SVG), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(size, layout="constrained")
        draw(ax=figure.subplots())
        out = BytesIO()
        figure.savefig(out, format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(out.getvalue()).decode()}"
