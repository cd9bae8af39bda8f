"""A model in plain words."""

from posteriori.model.blocks.base import counted, listing
from posteriori.model.model import Model
from posteriori.tables.schema import Kind, Schema

_FEW_ROWS = 5  # The statistics of a smaller class nearly give its rows away.
_MOST_CLASSES = 50  # Named in one warning.


def summary(model: Model) -> str:
    """Names and labels are quoted, so control characters in them cannot reach a terminal."""
    target = f" of {model.schema.target!r}" if model.schema.target else ""
    classes, rows = counted(len(model.classes), "class"), counted(int(model.sizes.sum()), "row")
    name = model.specification.name
    sections = [
        [f"{name}: {classes}{target}, {rows}, {n_parameters(model):,} parameters"],
        _class_table(model),
        describe_columns(model.schema),
        *(
            section
            for block in model.blocks
            for section in block.estimates(model.schema, model.classes, model.priors)
        ),
        _method(model),
        [f"Warning: {warning}" for warning in model.warnings()],
    ]
    few = model.classes[(model.sizes > 0) & (model.sizes < _FEW_ROWS)]
    if len(few):
        sections[-1].append(
            f"Under {_FEW_ROWS} rows, so the model reveals them: "
            f"class {listing(few, _MOST_CLASSES)}."
        )
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def n_parameters(model: Model) -> int:
    """Means, covariances and shares, with the priors when they were estimated."""
    priors = len(model.classes) - 1 if model.rule.priors is None else 0
    return priors + sum(block.n_parameters for block in model.scored)


def describe_columns(schema: Schema) -> list[str]:
    lines = [
        f"{kind.title()}: {listing(schema.names_of(kind), 12)}"
        for kind in (Kind.NUMERIC, Kind.CATEGORICAL, Kind.TEXT)
        if schema.positions(kind)
    ]
    ignored = schema.names_of(Kind.IGNORED)
    return lines + [
        f"Left out: {name!r} ({schema.reasons.get(name, 'ignored')})" for name in ignored
    ]


def _class_table(model: Model) -> list[str]:
    labels = [str(label) for label in model.classes[:_MOST_CLASSES].tolist()]
    labels = [label if label.isprintable() else repr(label) for label in labels]
    width = max(5, *map(len, labels))
    lines = [f"{'class':<{width}}  {'rows':>11}  {'prior':>7}"] + [
        f"{label:<{width}}  {size:>11,}  {prior:>7.3g}"
        for label, size, prior in zip(labels, model.sizes, model.priors, strict=False)
    ]
    if len(model.classes) > _MOST_CLASSES:
        lines.append(f"and {len(model.classes) - _MOST_CLASSES:,} more")
    return lines


def _method(model: Model) -> list[str]:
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
