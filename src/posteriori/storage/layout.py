"""What a model file holds, in the present format. Each block states its own part."""

from dataclasses import replace
from typing import Any, cast

from posteriori import specifications
from posteriori.model.blocks import BLOCKS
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
        "sites": list(map(_site_state, model.sites)),
        "samples": [sample_state(sample) | {"end": end} for sample, end in learner.parts],
    }


def _site_state(model: Model) -> Stored:
    return {
        "classes": model.classes,
        "rows": model.sizes,
        "weights": model.weights,
        "blocks": [{"block": block.tag} | block.state() for block in model.blocks],
        "tuning": model.tuning_state(),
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


def restore(stored: Stored) -> Learner:
    state = State(stored)
    schema = restore_schema(state)
    state.lengths |= {kind.value: len(schema.positions(kind)) for kind in Kind}
    specification = _SPECIFICATIONS[stored["model"]](**stored["parameters"])
    rule = DecisionRule.of(_as_given(stored["priors"]), _as_given(stored["costs"]))
    sites = [_site(each, Model(specification, schema, rule, ())) for each in state.parts("sites")]
    require(any(site.weights.any() for site in sites), "sites")
    parts = tuple(
        Part(restore_sample(each), each.value("end", int)) for each in state.parts("samples")
    )
    return Learner(Sites.of(cast(list[TunedModel], sites)), parts)


def _site(state: State, blank: Model) -> Model:
    model = replace(
        blank,
        classes=state.levels("classes", "classes"),
        sizes=state.integers("rows", "classes"),
        weights=state.floats("weights", "classes", least=0),
        blocks=tuple(_BLOCKS[b.value("block", str)].restore(b) for b in state.parts("blocks")),
    )
    if isinstance(model.specification, Search):
        return TunedModel.restore(model, state.part("tuning"))
    expected = model.specification.blocks(model.schema)
    require([b.tag for b in model.blocks] == [b.tag for b in expected], "blocks")
    return model
