"""What the model file holds of a mixture view."""

from dataclasses import astuple
from typing import Any

import numpy as np

from posteriori.densities.mixture import Regularisation
from posteriori.densities.transform import Transform
from posteriori.model.blocks.continuous import (
    moments_state,
    restore_moments,
    restore_repeated,
    without_repeats,
)
from posteriori.model.blocks.mixture_statistics import MixtureStatistics
from posteriori.model.state import State, Stored, require
from posteriori.tables.batch import Array

_LEAST_UNIT = 1e-300  # Weights are divided by a unit, so a stored one must be positive.


def mixture_state(view: MixtureStatistics) -> Stored:
    """Return the view's settings and statistics under the keys of the model file."""
    transform = view.transform
    return moments_state(view.moments) | {
        "weights": view.weights,
        "regularisations": np.array([astuple(each) for each in view.regularisations], float),
        "columns": view.columns,
        "transform": np.array([transform.centres, transform.widths, transform.gains]),
        "asinh": transform.asinh,
        "max_components": view.max_components,
        "centres": without_repeats(view.centres),
        "owners": view.owners,
        "gaps": view.gaps if np.any(view.gaps) else None,
        "units": view.units if len(view.units) else None,
    }


def restore_mixture_fields(state: State) -> dict[str, Any]:
    """Return the checked fields of the view whose `mixture_state` was stored."""
    # From here on, the length "numeric" is that of the view's own columns.
    width = state.lengths.pop("numeric")
    columns = state.integers("columns", "numeric", below=width)
    require(len(columns) and (np.diff(columns) > 0).all(), "columns")
    owners = _restore_owners(state)
    fields = {
        "width": width,
        "columns": columns,
        "owners": owners,
        "transform": _restore_transform(state),
        "regularisations": _restore_regularisations(state),
        "weights": state.floats("weights", "terms", least=0),
        "max_components": state.value("max_components", int),
        "centres": restore_repeated(state, "centres", (len(owners), len(columns))),
        "moments": restore_moments(state, "components"),
    }
    if "gaps" in state:
        fields["gaps"] = state.floats("gaps", "components", "numeric", least=0)
    if "units" in state:
        fields["units"] = restore_units(state)
    return fields


def restore_units(state: State) -> Array:
    """Return the stored weight of one independent row of each class."""
    return state.floats("units", "classes", least=_LEAST_UNIT)


def _restore_owners(state: State) -> Array:
    n_classes = state.lengths["classes"]
    owners = state.integers("owners", "components", below=n_classes)
    is_ascending = (np.diff(owners) >= 0).all()
    has_every_class = len(np.unique(owners)) == n_classes
    require(is_ascending and has_every_class, "owners")
    return owners


def _restore_transform(state: State) -> Transform:
    centres, widths, gains = state.floats("transform", 3, "numeric")
    return Transform(centres, widths, state.value("asinh", bool), gains)


def _restore_regularisations(state: State) -> tuple[Regularisation, ...]:
    table = state.floats("regularisations", "terms", 4, least=0)
    return tuple(
        Regularisation(pooling, ridge, dof, bool(diagonal))
        for pooling, ridge, dof, diagonal in table.tolist()
    )
