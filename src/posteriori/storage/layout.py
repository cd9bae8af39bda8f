"""What a model file holds, in the present format. Each block states its own part."""

from dataclasses import replace
from typing import Any, cast

from posteriori import specifications
from posteriori.model.blocks import BLOCKS
from posteriori.model.blocks.base import Block
from posteriori.model.learner import Learner, Part
from posteriori.model.model import Model
from posteriori.model.rule import DecisionRule
from posteriori.model.sites import Sites
from posteriori.model.specification import Search
from posteriori.model.state import State, Stored, require
from posteriori.model.tuned import TunedModel
from posteriori.storage.columns import restore_schema, schema_state
from posteriori.storage.samples import restore_sample, sample_state
from posteriori.storage.tuning import restore_tuning, tuning_state
from posteriori.tables.schema import Kind

_SPECIFICATIONS_BY_TAG = {each.tag: each for each in specifications.ALL}
_BLOCKS_BY_TAG = {each.tag: each for each in BLOCKS}


def state_of(learner: Learner) -> Stored:
    """Return all that is stored. A model that was not merged is a list of one site."""
    model = learner.model
    return {
        "model": model.specification.tag,
        "parameters": model.specification.parameters,
        "priors": by_label(model.rule.priors),
        "costs": by_label(model.rule.costs),
        **schema_state(model.schema),
        "sites": [_site_state(site) for site in model.sites],
        "samples": [sample_state(sample) | {"end": end} for sample, end in learner.parts],
    }


def _site_state(model: Model) -> Stored:
    return {
        "classes": model.classes,
        "rows": model.sizes,
        "weights": model.weights,
        "blocks": [{"block": block.tag} | block.state() for block in model.blocks],
        "tuning": tuning_state(model),
    }


def by_label(given: Any) -> Any:
    """Return priors or costs with each dict as two lists, since JSON's keys can only be text."""
    if isinstance(given, dict):
        return {"labels": list(given), "values": [by_label(each) for each in given.values()]}
    if isinstance(given, list):
        return [by_label(each) for each in given]
    return given


def _as_given(stored: Any) -> Any:
    """Return priors or costs as they were before `by_label`."""
    if isinstance(stored, dict):
        return dict(zip(stored["labels"], _as_given(stored["values"]), strict=True))
    if isinstance(stored, list):
        return [_as_given(each) for each in stored]
    return stored


def restore(stored: Stored) -> Learner:
    """Return the learner whose `state_of` this is, after checking every part of it."""
    state = State(stored)
    schema = restore_schema(state)
    for kind in Kind:
        state.lengths[kind.value] = len(schema.positions(kind))
    specification = _SPECIFICATIONS_BY_TAG[stored["model"]](**stored["parameters"])
    rule = DecisionRule.of(_as_given(stored["priors"]), _as_given(stored["costs"]))
    blank = Model(specification, schema, rule, blocks=())

    sites = [_restore_site(site, blank) for site in state.parts("sites")]
    require(any(site.weights.any() for site in sites), "sites")
    parts = [Part(restore_sample(part), part.value("end", int)) for part in state.parts("samples")]
    return Learner(Sites.of(cast(list[TunedModel], sites)), tuple(parts))


def _restore_site(state: State, blank: Model) -> Model:
    """Return the blank model's settings with one site's classes, blocks and tuning."""
    model = replace(
        blank,
        # The classes come first, as they fix the length "classes" for all that follows.
        classes=state.levels("classes", "classes"),
        sizes=state.integers("rows", "classes"),
        weights=state.floats("weights", "classes", least=0),
        blocks=tuple(_restore_block(block) for block in state.parts("blocks")),
    )
    if isinstance(model.specification, Search):
        return restore_tuning(model, state.part("tuning"))
    expected_tags = [block.tag for block in model.specification.blocks(model.schema)]
    require([block.tag for block in model.blocks] == expected_tags, "blocks")
    return model


def _restore_block(state: State) -> Block:
    return _BLOCKS_BY_TAG[state.value("block", str)].restore(state)
