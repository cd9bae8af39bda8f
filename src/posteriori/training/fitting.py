"""Fitting a model to a source, and checking that two can merge."""

from posteriori.model.blocks.base import listing
from posteriori.model.model import Model
from posteriori.model.rule import DecisionRule
from posteriori.model.specification import Search, Specification
from posteriori.tables.schema import Kind, Schema
from posteriori.tables.source import Source
from posteriori.training import tuned
from posteriori.training.passes import NOTHING_TO_LEARN, learn
from posteriori.training.sample import draw_for_tuning, long_size
from posteriori.training.sources import Ages


def template(specification: Specification, schema: Schema, rule: DecisionRule) -> Model:
    """Of a model that needs no tuning."""
    return Model(specification, schema, rule, specification.blocks(schema))


def fit(specification: Specification, schema: Schema, rule: DecisionRule, source: Source) -> Model:
    """The rule is not yet checked against the classes, since more may follow."""
    if isinstance(specification, Search):
        source, sample, _ = draw_for_tuning(specification, schema, source, long_size(schema))
        if sample is None:
            raise ValueError(NOTHING_TO_LEARN)
        return tuned.fit(specification, schema, rule, sample, source)
    if specification.half_life:
        source = Ages.of(source).fading(source, specification.half_life)
    return learn(template(specification, schema, rule), source)


def check_mergeable(first: Model, second: Model) -> None:
    """Raise `ValueError` naming what differs between the models, if anything does."""
    if difference := _difference(first, second):
        raise ValueError(f"The models cannot be merged: {difference}.")


def _difference(first: Model, second: Model) -> str | None:
    if first.specification.name != second.specification.name:
        return f"one is a {first.specification.name} and the other a {second.specification.name}"
    ours, theirs = _settings(first), _settings(second)
    for name, value in ours.items():
        if value != theirs[name]:
            return f"{name} is {value!r} in one and {theirs[name]!r} in the other"
    ours, theirs = _used_columns(first.schema), _used_columns(second.schema)
    if unshared := [name for name in ours | theirs if (name in ours) != (name in theirs)]:
        return f"only one of them uses column {listing(unshared)}"
    for name, other in zip(ours, theirs, strict=True):
        if name != other:
            return f"the order of columns differs, with {name!r} in the place of {other!r}"
        if ours[name] != theirs[name]:
            return f"column {name!r} is {ours[name]} in one and {theirs[name]} in the other"
    targets = first.schema.target, second.schema.target
    if None not in targets and len({str(target).casefold() for target in targets}) > 1:
        return f"the target is {targets[0]!r} in one and {targets[1]!r} in the other"
    return None


def _settings(model: Model) -> dict[str, object]:
    given = model.parameters
    given.pop("random_state", None)
    return {
        key: value.tolist() if hasattr(value, "tolist") else value for key, value in given.items()
    }


def _used_columns(schema: Schema) -> dict[str, object]:
    columns = zip(schema.names, schema.kinds, strict=True)
    return {name: kind for name, kind in columns if kind is not Kind.IGNORED}
