"""A model in plain words."""

from posteriori.model.model import Model
from posteriori.model.wording import counted, listing, printable
from posteriori.tables.schema import Kind, Schema

_LEAST_ROWS_FOR_PRIVACY = 5  # The statistics of a smaller class nearly give its rows away.
_MOST_CLASSES_SHOWN = 50
_MOST_COLUMNS_SHOWN = 12  # Of each kind.


def summary(model: Model) -> str:
    """Return paragraphs on what the model learned, and how.

    Names and labels are quoted, so control characters in them cannot reach a terminal.
    """
    sections = [[_headline(model)], _class_table(model), describe_columns(model.schema)]
    for block in model.blocks:
        sections += block.estimates(model.schema, model.classes, model.priors)
    sections += [_method(model), _warnings(model)]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def n_parameters(model: Model) -> int:
    """Return the number of means, covariances and shares, and of priors if they were estimated."""
    n_priors = len(model.classes) - 1 if model.rule.priors is None else 0
    return n_priors + sum(block.n_parameters for block in model.scored)


def describe_columns(schema: Schema) -> list[str]:
    """Return a line for each kind of column, and one for each column that is left out."""
    lines = []
    for kind in (Kind.NUMERIC, Kind.CATEGORICAL, Kind.TEXT):
        if names := schema.names_of(kind):
            lines.append(f"{kind.title()}: {listing(names, _MOST_COLUMNS_SHOWN)}")
    for name in schema.names_of(Kind.IGNORED):
        lines.append(f"Left out: {name!r} ({schema.reasons.get(name, 'ignored')})")
    return lines


def _headline(model: Model) -> str:
    classes = counted(len(model.classes), "class")
    if model.schema.target:
        classes += f" of {model.schema.target!r}"
    rows = counted(model.n_rows, "row")
    return f"{model.specification.name}: {classes}, {rows}, {n_parameters(model):,} parameters"


def _class_table(model: Model) -> list[str]:
    labels = [printable(label) for label in model.classes[:_MOST_CLASSES_SHOWN].tolist()]
    width = max(len("class"), *map(len, labels))
    lines = [f"{'class':<{width}}  {'rows':>11}  {'prior':>7}"]
    for k, label in enumerate(labels):
        lines.append(f"{label:<{width}}  {model.sizes[k]:>11,}  {model.priors[k]:>7.3g}")
    if len(model.classes) > len(labels):
        lines.append(f"and {len(model.classes) - len(labels):,} more")
    return lines


def _warnings(model: Model) -> list[str]:
    lines = [f"Warning: {warning}" for warning in model.warnings()]
    is_revealed = (model.sizes > 0) & (model.sizes < _LEAST_ROWS_FOR_PRIVACY)
    if is_revealed.any():
        lines.append(
            f"Under {_LEAST_ROWS_FOR_PRIVACY} rows, so the model reveals them: "
            f"class {listing(model.classes[is_revealed], _MOST_CLASSES_SHOWN)}."
        )
    return lines


def _method(model: Model) -> list[str]:
    """Return lines on the model's blocks, and on any settings that change its answers."""
    lines = model.describe()
    if half_life := model.specification.half_life:
        lines.append(f"Old rows fade: a row counts half after {half_life:,g} more.")
    if model.specification.keeps_rows:
        lines.append("The model holds rows: a sample of them is kept for tuning, in its file too.")
    if model.rule.priors is not None:
        lines.append("The priors were given, not estimated.")
    if model.rule.costs is not None:
        lines.append("Predictions minimise the given costs.")
    return lines
