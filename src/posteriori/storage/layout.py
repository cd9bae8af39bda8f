"""What a model file holds, in the present format. Each block states its own part."""

from dataclasses import fields, replace
from typing import Any, cast

import numpy as np

from posteriori import specifications
from posteriori.densities.background import Background
from posteriori.densities.fences import Fences
from posteriori.densities.null import NullDistribution
from posteriori.model.blocks import BLOCKS
from posteriori.model.blocks.base import View
from posteriori.model.blocks.continuous import moments_state, restore_moments
from posteriori.model.learner import Learner, Part
from posteriori.model.model import Model
from posteriori.model.rule import DecisionRule
from posteriori.model.sites import Sites
from posteriori.model.specification import Search
from posteriori.model.state import State, Stored, require
from posteriori.model.tuned import TunedModel
from posteriori.storage.columns import restore_schema, schema_state
from posteriori.storage.samples import restore_sample, sample_state
from posteriori.tables.schema import Kind

_SPECIFICATIONS = {each.tag: each for each in specifications.ALL}
_BLOCKS = {each.tag: each for each in BLOCKS}


def state_of(learner: Learner) -> Stored:
    model = learner.model
    return {
        "model": model.specification.tag,
        "parameters": model.specification.parameters,
        "priors": by_label(model.rule.priors),
        "costs": by_label(model.rule.costs),
        **schema_state(model.schema),
        **_statistics_state(model),
        "base": learner.base and _statistics_state(learner.base),
        "samples": [sample_state(sample) | {"end": end} for sample, end in learner.parts],
        "retuned": learner.retuned,
    }


def _statistics_state(model: Model) -> Stored:
    """A site for each model that a merger kept whole."""
    return {"sites": list(map(_site_state, model.sites if isinstance(model, Sites) else [model]))}


def _site_state(model: Model) -> Stored:
    return {
        "classes": model.classes,
        "rows": model.sizes,
        "weights": model.weights,
        "blocks": [{"block": block.tag} | block.state() for block in model.blocks],
        "tuning": _tuning_state(model) if isinstance(model, TunedModel) else None,
    }


def by_label(given: Any) -> Any:
    """Priors or costs. JSON's keys are text, and labels need not be."""
    if isinstance(given, dict):
        return {"labels": list(given), "values": by_label(list(given.values()))}
    return list(map(by_label, given)) if isinstance(given, list) else given


def _as_given(stored: Any) -> Any:
    if isinstance(stored, dict):
        return dict(zip(stored["labels"], _as_given(stored["values"]), strict=True))
    return list(map(_as_given, stored)) if isinstance(stored, list) else stored


def _tuning_state(model: TunedModel) -> Stored:
    background, fences = model.background, model.fences
    return {
        "rows": model.tuned_on,
        "background": moments_state(background.moments) | {"radius": background.radius},
        "fences": np.vstack([fences.limits, fences.codes]),
        "informative": fences.informative.astype(np.int8),
        "wild_rate": fences.rate,
        "gradient": model.derivatives[0],
        "hessian": model.derivatives[1],
        "density": [
            {"view": view, "null": null and _null_state(null)} for view, null in model.nulls.items()
        ],
    }


def _null_state(null: NullDistribution) -> Stored:
    return {
        "surprises": null.surprises,
        "shares": null.shares,
        "tail": null.tail,
        "rows": null.rows,
        "blur": null.blur,
    }


def restore(stored: Stored) -> Learner:
    state = State(stored)
    schema = restore_schema(state)
    state.lengths |= {kind.value: len(schema.positions(kind)) for kind in Kind}
    specification = _SPECIFICATIONS[stored["model"]](**stored["parameters"])
    rule = DecisionRule.of(_as_given(stored["priors"]), _as_given(stored["costs"]))

    def model(part: State) -> Model:
        sites = [
            _site(each, Model(specification, schema, rule, ())) for each in part.parts("sites")
        ]
        require(any(site.weights.any() for site in sites), "sites")
        return sites[0] if len(sites) == 1 else Sites.of(cast(list[TunedModel], sites))

    parts = tuple(
        Part(restore_sample(each), each.value("end", int)) for each in state.parts("samples")
    )
    base = model(state.part("base")) if "base" in state else None
    return Learner(model(state), parts, base, state.value("retuned", bool))


def _site(state: State, blank: Model) -> Model:
    model = replace(
        blank,
        classes=state.levels("classes", "classes"),
        sizes=state.integers("rows", "classes"),
        weights=state.floats("weights", "classes", least=0),
        blocks=tuple(_BLOCKS[b.value("block", str)].restore(b) for b in state.parts("blocks")),
    )
    if isinstance(model.specification, Search):
        return _tuned(state.part("tuning"), model)
    expected = model.specification.blocks(model.schema)
    require([b.tag for b in model.blocks] == [b.tag for b in expected], "blocks")
    return model


def _tuned(state: State, model: Model) -> TunedModel:
    nulls = {each.value("view", int): _null(each) for each in state.parts("density")}
    require(nulls and set(nulls) <= set(range(len(model.blocks))), "density")
    state.lengths["terms"] = sum(len(cast(View, view).weights) for view in model.blocks)
    far, limits = state.part("background"), state.floats("fences", 4, "numeric")
    informative = state.integers("informative", "numeric", below=2) > 0
    return TunedModel(
        **{each.name: getattr(model, each.name) for each in fields(model)},
        nulls=nulls,
        fences=Fences(limits[:2], limits[2:], informative, state.number("wild_rate")),
        background=Background(restore_moments(far, 1), informative, far.number("radius")),
        tuned_on=state.value("rows", int),
        derivatives=(state.floats("gradient", "terms"), state.floats("hessian", "terms", "terms")),
    )


def _null(state: State) -> NullDistribution | None:
    if "null" not in state:
        return None
    null = state.part("null")
    surprises, shares = null.floats("surprises", "knots"), null.floats("shares", "knots", least=0)
    require(len(surprises) and (np.diff(surprises) >= 0).all(), "surprises")
    return NullDistribution(surprises, shares, *map(null.number, ("tail", "rows", "blur")))
