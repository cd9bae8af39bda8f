"""The two choices about columns that need the labels.

One is which codes name subjects, and the other is which parts of a timestamp count. The rows are
read for this only if the table has such columns.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from posteriori.tables.columns.times import ABSOLUTE, PARTS
from posteriori.tables.kinds.cycles import find_coverage
from posteriori.tables.kinds.identifiers import MIN_EVIDENCE, names_a_code
from posteriori.tables.kinds.subjects import find_subjects
from posteriori.tables.kinds.verdicts import IDENTIFIER, SUBJECT, check_something_is_left
from posteriori.tables.schema import Kind, Schema
from posteriori.tables.source import Source

Read = Callable[[Schema], Source]  # The labelled rows, under any schema of their columns.

_NO_CYCLES = "dates or times that do not span several days, weeks or years in each class"


def screened(schema: Schema, read: Read, is_stream: bool = False) -> Schema:
    """Return the schema less its subjects, and with the parts of each timestamp that recur.

    The first few rows of a stream cannot show those, so its timestamps keep their first parts.
    """
    schema = without_subjects(schema, read)
    if not schema.timestamps:
        return schema
    in_hours = _with_parts(schema, dict.fromkeys(schema.timestamps, (ABSOLUTE,)))
    rows = read(_only(in_hours, in_hours.time_parts))
    parts = {
        name: coverage.recurring_parts()
        for name, coverage in zip(schema.timestamps, find_coverage(rows), strict=True)
        if not is_stream or coverage.n_rows.total() >= MIN_EVIDENCE
    }
    schema = _with_parts(schema, parts)
    check_something_is_left(schema)
    return schema


def without_subjects(schema: Schema, read: Read) -> Schema:
    """Return the schema less the codes that each have just one label."""
    if not schema.named:
        return schema
    codes = [
        name
        for name in schema.names_of(Kind.CATEGORICAL)
        if names_a_code(name) and name not in schema.declared and name not in schema.time_parts
    ]
    if not codes:
        return schema
    found = find_subjects(read(_only(schema, codes)))
    subjects = [name for name, is_subject in zip(codes, found, strict=True) if is_subject]
    schema = schema.leaving_out(dict.fromkeys(subjects, SUBJECT.reason))
    check_something_is_left(schema)
    return schema


def as_grouped(schema: Schema) -> Schema:
    """Return the schema for rows that come with groups, whose subjects need no such advice."""
    subjects = [name for name, reason in schema.reasons.items() if reason == SUBJECT.reason]
    if not subjects:
        return schema
    return schema.leaving_out(dict.fromkeys(subjects, IDENTIFIER.reason))


def _only(schema: Schema, names: Collection[str]) -> Schema:
    """Return a schema that reads just these columns."""
    pairs = zip(schema.names, schema.kinds, strict=True)
    kinds = tuple(kind if name in names else Kind.IGNORED for name, kind in pairs)
    return replace(schema, kinds=kinds, reasons={})


def _with_parts(schema: Schema, parts: Mapping[str, Sequence[str]]) -> Schema:
    """Return the schema with these parts of some timestamps. One that has none is left out."""
    old_kinds = dict(zip(schema.names, schema.kinds, strict=True))
    kinds = {}
    reasons = dict(schema.reasons)
    time_parts = {
        name: time for name, time in schema.time_parts.items() if time.source not in parts
    }
    for name in schema.packed(parts):
        if name not in parts:
            kinds[name] = old_kinds[name]
        elif not parts[name]:
            kinds[name] = Kind.IGNORED
            reasons[name] = _NO_CYCLES
        else:
            template = next(iter(schema.timestamps[name].values()))
            for part in parts[name]:
                time = template._replace(part=part)
                kinds[time.name] = Kind.NUMERIC if part == ABSOLUTE else PARTS[part].kind
                time_parts[time.name] = time
    return replace(
        schema,
        names=tuple(kinds),
        kinds=tuple(kinds.values()),
        reasons=reasons,
        time_parts=time_parts,
    )
