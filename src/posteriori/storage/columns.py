"""The stored form of a schema: the keys "columns", "named" and "target" of a model file."""

import math

from posteriori.model.state import State, Stored, require
from posteriori.tables.columns.times import PARTS
from posteriori.tables.schema import Kind, MissingValue, Schema, TimePart


def schema_state(schema: Schema) -> Stored:
    """Return the keys of a model file that hold its schema."""
    columns = [
        {
            "name": name,
            "kind": kind.value,
            "left_out": schema.reasons.get(name),
            "missing_values": list(schema.missing_values.get(name, ())),
            "declared": name in schema.declared,
            "blank": name in schema.blank,
            "grades": list(schema.grades.get(name, ())),
            "time": _time_state(schema.time_parts.get(name)),
        }
        for name, kind in zip(schema.names, schema.kinds, strict=True)
    ]
    return {"columns": columns, "named": schema.named, "target": schema.target}


def _time_state(time: TimePart | None) -> Stored | None:
    if time is None:
        return None
    return {
        "source": time.source,
        "part": time.part,
        "day_first": time.day_first,
        "missing_values": list(time.missing_values),
    }


def upgraded_columns(columns: list[Stored]) -> list[Stored]:
    """Return the columns of a file of format 1 or 2, with the keys that they lack filled in."""
    lacking: Stored = {
        "missing_values": [],
        "declared": False,
        "blank": False,
        "grades": [],
        "time": None,
    }
    return [lacking | column for column in columns]


def restore_schema(state: State) -> Schema:
    """Return the schema that a model file holds, after checking each of its values."""
    columns = {column.value("name", str): column for column in state.parts("columns")}
    kinds = {name: Kind(column.value("kind", str)) for name, column in columns.items()}
    reasons = {}
    missing_values = {}
    grades = {}
    time_parts = {}
    for name, column in columns.items():
        if "left_out" in column:
            reasons[name] = column.value("left_out", str)
        if values := _missing_values(column):
            missing_values[name] = values
        if levels := column.value("grades", list):
            require(all(isinstance(level, str) for level in levels), "grades")
            grades[name] = tuple(levels)
        if "time" in column:
            time_parts[name] = _time_part(column.part("time"))
    return Schema(
        names=tuple(kinds),
        kinds=tuple(kinds.values()),
        named=state.value("named", bool),
        reasons=reasons,
        target=state.value("target", str, type(None)),
        missing_values=missing_values,
        declared=frozenset(name for name in columns if columns[name].value("declared", bool)),
        blank=frozenset(name for name in columns if columns[name].value("blank", bool)),
        time_parts=time_parts,
        grades=grades,
    )


def _missing_values(state: State) -> tuple[MissingValue, ...]:
    values = state.value("missing_values", list)
    are_valid = all(isinstance(value, str) or math.isfinite(value) for value in values)
    require(are_valid, "missing values")
    return tuple(values)


def _time_part(state: State) -> TimePart:
    require(state.value("part", str) in PARTS, "part")
    return TimePart(
        source=state.value("source", str),
        part=state.value("part", str),
        day_first=state.value("day_first", bool, type(None)),
        missing_values=_missing_values(state),
    )
