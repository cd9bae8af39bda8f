"""Fitting a model to a source, and checking that two can merge."""

from posteriori.model.model import Model
from posteriori.model.rule import DecisionRule
from posteriori.model.specification import Search, Specification
from posteriori.model.wording import listing
from posteriori.tables.schema import Kind, Schema
from posteriori.tables.source import Source
from posteriori.training import tuned
from posteriori.training.passes import NOTHING_TO_LEARN, learn
from posteriori.training.sample import draw_for_tuning, long_size
from posteriori.training.sources import Ages


def template(specification: Specification, schema: Schema, rule: DecisionRule) -> Model:
    """Return a textbook model with its settings, and as yet no rows."""
    return Model(specification, schema, rule, specification.blocks(schema))


def fit(specification: Specification, schema: Schema, rule: DecisionRule, source: Source) -> Model:
    """Return a model of the source's rows.

    The rule is not yet checked against the classes, since more may follow.
    """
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
    difference = (
        _difference_in_settings(first, second)
        or _difference_in_columns(first.schema, second.schema)
        or _difference_in_target(first.schema.target, second.schema.target)
    )
    if difference:
        raise ValueError(f"The models cannot be merged: {difference}.")


def _difference_in_settings(first: Model, second: Model) -> str | None:
    if first.specification.name != second.specification.name:
        return f"one is a {first.specification.name} and the other a {second.specification.name}"
    theirs = _comparable_settings(second)
    for name, value in _comparable_settings(first).items():
        if value != theirs[name]:
            return f"{name} is {value!r} in one and {theirs[name]!r} in the other"
    return None


def _comparable_settings(model: Model) -> dict[str, object]:
    """Return the parameters that two models must share, with arrays as lists."""
    return {
        name: value.tolist() if hasattr(value, "tolist") else value
        for name, value in model.parameters.items()
        if name != "random_state"
    }


def _difference_in_columns(first: Schema, second: Schema) -> str | None:
    ours = _kinds_of_used_columns(first)
    theirs = _kinds_of_used_columns(second)
    unshared = [name for name in ours | theirs if name not in ours or name not in theirs]
    if unshared:
        return f"only one of them uses column {listing(unshared)}"
    for name, other in zip(ours, theirs, strict=True):
        if name != other:
            return f"the order of columns differs, with {name!r} in the place of {other!r}"
        if ours[name] != theirs[name]:
            return f"column {name!r} is {ours[name]} in one and {theirs[name]} in the other"
    return None


def _kinds_of_used_columns(schema: Schema) -> dict[str, Kind]:
    columns = zip(schema.names, schema.kinds, strict=True)
    return {name: kind for name, kind in columns if kind is not Kind.IGNORED}


def _difference_in_target(first: str | None, second: str | None) -> str | None:
    if first is None or second is None or first.casefold() == second.casefold():
        return None
    return f"the target is {first!r} in one and {second!r} in the other"
