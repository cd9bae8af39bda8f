"""What can be decided about a column, and the schema that those decisions make."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from posteriori.tables.columns.spelling import MAX_NAMED, quoted
from posteriori.tables.columns.times import FIRST_PARTS, PARTS
from posteriori.tables.schema import Kind, MissingValue, Schema, TimePart


class Verdict(NamedTuple):
    """A column's kind and, if it is ignored, the reason.

    Timestamps are ignored as they are, and `build_schema` puts their parts in their place.
    `day_first` and `grades` are as in `TimePart` and `Schema`.
    """

    kind: Kind
    reason: str = ""
    day_first: bool | None = None
    grades: tuple[str, ...] = ()


NUMERIC = Verdict(Kind.NUMERIC)
CATEGORICAL = Verdict(Kind.CATEGORICAL)
TEXT = Verdict(Kind.TEXT)
EMPTY = Verdict(Kind.IGNORED, "empty")
IDENTIFIER = Verdict(Kind.IGNORED, "an identifier")
SUBJECT = Verdict(
    Kind.IGNORED,
    "an identifier of subjects with several rows; groups= or --group holds them out together",
)
DATES = Verdict(Kind.IGNORED, "dates or times")
PARTIAL_DATES = Verdict(Kind.IGNORED, "dates without a day or a year")
DAY_IN_DOUBT = Verdict(
    Kind.IGNORED, "dates whose day and month cannot be told apart; write them as 2024-04-03"
)
NESTED = Verdict(Kind.IGNORED, "nested values")


def build_schema(
    names: Sequence[str],
    verdicts: Sequence[Verdict],
    named: bool,
    target: str | None = None,
    missing_values: Mapping[str, tuple[MissingValue, ...]] | None = None,
) -> Schema:
    """Return the schema with these verdicts, unless they leave no column.

    A named column of timestamps becomes its first parts, which `screened` then checks.
    """
    missing_values = missing_values or {}
    kinds = {}
    reasons = {}
    grades = {}
    time_parts = {}
    for name, verdict in zip(names, verdicts, strict=True):
        is_timestamp = named and verdict.reason == DATES.reason
        if is_timestamp and not _has_parts_beside(name, names):
            for part in FIRST_PARTS:
                column = TimePart(name, part, verdict.day_first, missing_values.get(name, ()))
                kinds[column.name] = PARTS[part].kind
                time_parts[column.name] = column
            continue
        kinds[name] = verdict.kind
        if verdict.reason:
            reasons[name] = verdict.reason
        if verdict.grades:
            grades[name] = verdict.grades
    schema = Schema(
        tuple(kinds),
        tuple(kinds.values()),
        named,
        reasons,
        target,
        time_parts=time_parts,
        grades=grades,
    )
    check_something_is_left(schema)
    return schema.also_missing(missing_values)


def _has_parts_beside(name: str, names: Sequence[str]) -> bool:
    """Return whether the table already has a column called as a part of this one would be."""
    return any(TimePart(name, part).name in names for part in PARTS)


def check_something_is_left(schema: Schema) -> None:
    """Raise `ValueError` if every column is left out."""
    if len(schema.reasons) == len(schema.names):
        left_out = list(schema.reasons.items())[:MAX_NAMED]
        listed = "".join(f" {quoted(name)}: {why}." for name, why in left_out)
        raise ValueError(
            f"No column is left to learn from.{listed} To use a column that was left out, "
            "declare it numeric, categorical or text."
        )
