"""The stored form of a schema: the keys "columns", "named" and "target" of a model file."""

import math

from posteriori.model.state import State, Stored, require
from posteriori.tables.schema import Kind, MissingValue, Schema


def schema_state(schema: Schema) -> Stored:
    columns = [
        {
            "name": name,
            "kind": kind.value,
            "left_out": schema.reasons.get(name),
            "missing_values": list(schema.missing_values.get(name, ())),
            "declared": name in schema.declared,
            "blank": name in schema.blank,
        }
        for name, kind in zip(schema.names, schema.kinds, strict=True)
    ]
    return {"columns": columns, "named": schema.named, "target": schema.target}


def upgraded_columns(columns: list[Stored]) -> list[Stored]:
    """Return the columns of a file of format 1 or 2, with the keys that they lack filled in."""
    return [
        {"missing_values": [], "declared": False, "blank": False} | column for column in columns
    ]


def restore_schema(state: State) -> Schema:
    kinds: dict[str, Kind] = {}
    reasons: dict[str, str] = {}
    missing_values: dict[str, tuple[MissingValue, ...]] = {}
    columns = {column.value("name", str): column for column in state.parts("columns")}
    for name, column in columns.items():
        kinds[name] = Kind(column.value("kind", str))
        if "left_out" in column:
            reasons[name] = column.value("left_out", str)
        if values := column.value("missing_values", list):
            require(all(isinstance(v, str) or math.isfinite(v) for v in values), "missing values")
            missing_values[name] = tuple(values)
    return Schema(
        names=tuple(kinds),
        kinds=tuple(kinds.values()),
        named=state.value("named", bool),
        reasons=reasons,
        target=state.value("target", str, type(None)),
        missing_values=missing_values,
        declared=frozenset(name for name in columns if columns[name].value("declared", bool)),
        blank=frozenset(name for name in columns if columns[name].value("blank", bool)),
    )
