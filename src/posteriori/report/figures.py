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
from posteriori.plot.projections import held_out
from posteriori.report.study import Study
from posteriori.tables.schema import Kind

_MOST_IN_MATRIX = 200  # Classes. With more, a cell of the confusion matrix is under 3 points wide.
_MOST_BESIDE = 14  # With more, the matrix needs the page's whole width.
# Text stays text, so the browser's fonts supply any script; the salt makes pages repeatable.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "posteriori"}


def figures(study: Study) -> dict[str, str]:
    """Return the figures that this table allows, as data addresses by name."""
    model = study.model
    batch = study.task.batch
    found = study.evaluation
    drawn = {"reliability": _image(partial(plot.reliability, found))}
    if len(model.classes) <= _MOST_IN_MATRIX:
        size = (7.5, 7.2) if is_crowded(study) else (5.2, 4.2)
        drawn["confusion"] = _image(partial(plot.confusion, found), size)
    if study.curve:
        drawn["curve"] = _image(partial(plot.learning_curve, study.curve))
    width = len(density_of(model).gaussians.columns) if model.schema.positions(Kind.NUMERIC) else 0
    if width > 1:
        drawn["densities"] = _image(partial(plot.densities, model, batch))
        drawn["regions"] = _image(partial(plot.regions, model, batch))
    if not np.isnan(found.auc):
        drawn["roc"] = _image(partial(plot.roc, found))
        drawn["precision_recall"] = _image(partial(plot.precision_recall, found))
    if width and axis_names(fisher_of(model)[0]):
        if study.is_flattered:
            with suppress(ValueError):  # The folds of a tiny table may have no direction.
                drawn["projection"] = _image(partial(held_out, model, study.folds))
        elif width != 2:
            drawn["projection"] = _image(partial(plot.projection, model, batch))
    if study.canonical and not study.is_flattered:
        drawn["biplot"] = _image(partial(plot.biplot, study.canonical), (6.4, 5))
    return drawn


def is_crowded(study: Study) -> bool:
    return len(study.task.classes) > _MOST_BESIDE


def _image(draw: Callable[..., object], size: tuple[float, float] = (5.2, 4.2)) -> str:
    with matplotlib.rc_context(_SVG), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(size, layout="constrained")
        draw(ax=figure.subplots())
        out = BytesIO()
        figure.savefig(out, format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(out.getvalue()).decode()}"
