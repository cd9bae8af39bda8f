"""What a model file holds of a tuned model, beyond its classes and blocks."""

from dataclasses import fields
from typing import cast

import numpy as np

from posteriori.densities.extent import Extent
from posteriori.densities.null import ClassNulls, NullDistribution
from posteriori.model.blocks.base import View
from posteriori.model.model import Model
from posteriori.model.record import TuningRecord
from posteriori.model.state import State, Stored, require
from posteriori.model.tuned import TunedModel


def tuning_state(model: Model) -> Stored | None:
    """Return what is stored of a model's tuning, which is None for a textbook model."""
    if not isinstance(model, TunedModel):
        return None
    gradient, hessian = model.derivatives
    return {
        "record": model.record.state(),
        "body": model.extent.body,
        # A column without any value has a range of NaN, which is stored as a flag.
        "range": np.nan_to_num(model.extent.range),
        "has_range": np.isfinite(model.extent.range[0]).astype(np.int8),
        "mean_excess": model.mean_excess,
        "gradient": gradient,
        "hessian": hessian,
        "density": [
            {"view": position} | _nulls_state(nulls) for position, nulls in model.nulls.items()
        ],
    }


def restore_tuning(untuned: Model, state: State) -> TunedModel:
    """Return the model of these blocks and classes, with the tuning that was stored."""
    nulls = {part.value("view", int): _restore_nulls(part) for part in state.parts("density")}
    require(nulls and set(nulls) <= set(range(len(untuned.blocks))), "density")
    n_terms = sum(len(cast(View, view).weights) for view in untuned.blocks)
    return TunedModel(
        **{field.name: getattr(untuned, field.name) for field in fields(untuned)},
        nulls=nulls,
        extent=_restore_extent(state),
        mean_excess=state.floats("mean_excess", 2, least=0),
        record=TuningRecord.restore(state.part("record")),
        derivatives=(state.floats("gradient", n_terms), state.floats("hessian", n_terms, n_terms)),
    )


def _restore_extent(state: State) -> Extent:
    has_range = state.integers("has_range", "numeric", below=2)
    ends = np.where(has_range, state.floats("range", 2, "numeric"), np.nan)
    return Extent(state.floats("body", 2, "numeric"), ends)


def _nulls_state(nulls: ClassNulls) -> Stored:
    if nulls.shape is None:
        return {"null": None, "sums": nulls.sums}
    shape = {
        "surprises": nulls.shape.surprises,
        "shares": nulls.shape.shares,
        "tail": nulls.shape.tail,
        "rows": nulls.shape.rows,
        "blur": nulls.shape.blur,
    }
    return {"null": shape, "sums": nulls.sums}


def _restore_nulls(state: State) -> ClassNulls:
    sums = state.floats("sums", 3, "classes")
    if "null" not in state:
        return ClassNulls(None, sums)
    null = state.part("null")
    surprises = null.floats("surprises", "knots")
    shares = null.floats("shares", "knots", least=0)
    require(len(surprises) and (np.diff(surprises) >= 0).all(), "surprises")
    shape = NullDistribution(
        surprises, shares, null.number("tail"), null.number("rows"), null.number("blur")
    )
    return ClassNulls(shape, sums)
