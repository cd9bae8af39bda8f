"""Finding a model's columns in a file."""

from collections import Counter
from collections.abc import Sequence

from posteriori.files.reader import Reader
from posteriori.tables.columns.lookalikes import fold
from posteriori.tables.columns.spelling import quoted
from posteriori.tables.names import find_column
from posteriori.tables.schema import Kind, Schema


def match_columns(reader: Reader, names: Sequence[str]) -> list[int]:
    """Return the position of each name in the file. One that is absent or repeated is an error."""
    columns = reader.columns
    n_uses = Counter(columns)
    n_folded_uses = Counter(map(fold, columns))
    exact = {name: j for j, name in enumerate(columns)}
    loose = {fold(name): j for j, name in enumerate(columns) if n_folded_uses[fold(name)] == 1}
    positions = []
    for name in names:
        position = exact.get(name, loose.get(fold(name)))
        if position is None:
            try:
                position = find_column(name, columns)
            except ValueError as error:
                check_header(reader)
                raise ValueError(f"{reader.name}: {error}") from None
        if n_uses[columns[position]] > 1:
            check_header(reader)
            raise ValueError(
                f"{reader.name}: more than one column is called {quoted(name)}. Rename or drop one."
            )
        positions.append(position)
    return positions


def given_columns(reader: Reader, schema: Schema) -> tuple[str, ...]:
    """Return the schema's names, with each timestamp in place of parts that the file lacks."""
    present = set(reader.columns)
    lacking = [name for name, parts in schema.timestamps.items() if parts.keys() - present]
    return schema.packed(lacking)


def match_schema(
    reader: Reader, schema: Schema, labels: Sequence[str], others: Sequence[str]
) -> dict[str, int]:
    """Return the position in the file of each column in use, or of the timestamp that gives it.

    Columns go by order if the file has no header, or the model was fitted on an array and the
    file's are not called x0, x1, ... The `labels` column is then set aside, and as many of
    `others` (an unread target, kept columns) as leave the right number.
    """
    given = given_columns(reader, schema)
    used = schema.name_set.difference(schema.names_of(Kind.IGNORED))
    used |= {name for name, parts in schema.timestamps.items() if not used.isdisjoint(parts)}
    names = [name for name in given if name in used]
    has_the_names = schema.named or set(names) <= set(reader.columns)
    if reader.named is False or not has_the_names:
        in_order = _positions_in_order(reader, schema, len(given), labels, others)
        return {name: j for name, j in zip(given, in_order, strict=True) if name in used}
    positions = match_columns(reader, names)
    if len(set(positions)) < len(positions):
        absent = next(name for name in names if name not in reader.columns)
        raise ValueError(f"{reader.name}: There is no column {quoted(absent)}.")
    return dict(zip(names, positions, strict=True))


def _positions_in_order(
    reader: Reader, schema: Schema, width: int, labels: Sequence[str], others: Sequence[str]
) -> list[int]:
    """Return the `width` positions that remain without the `labels` and the first few `others`."""
    check_header(reader)
    # An unread target comes first among the others. If the file names it, it is no measurement,
    # whereas a file without names may have left it out.
    must_skip_target = reader.named is True and not labels and schema.target is not None
    fewest = 1 if must_skip_target else 0
    for n_others in range(fewest, len(others) + 1):
        aside = set(map(fold, [*labels, *others[:n_others]]))
        rest = [j for j, name in enumerate(reader.columns) if fold(name) not in aside]
        if len(rest) == width:
            return rest
    advice = "add a header." if schema.named else "name them x0, x1..."
    raise ValueError(
        f"{reader.name} has {len(reader.columns)} columns, and the model was fitted on "
        f"{width}. Give just those, in order, or {advice}"
    )


def check_header(reader: Reader) -> None:
    """Refuse a file whose first row may be data, which would otherwise be lost."""
    if reader.named is None:
        raise ValueError(
            f"{reader.name}: the first row looks like data. Give --no-header, which calls the "
            "columns 1, 2 and so on, or --header if that row does hold their names."
        )
