"""The commands that write a model: fit, update, forget and merge."""

import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from posteriori.cli import options
from posteriori.cli.terminal import notice

if TYPE_CHECKING:
    from posteriori.model.learner import Learner
    from posteriori.model.model import Model
    from posteriori.tables.schema import Schema
    from posteriori.tables.source import Source


def fit(
    data: options.Data,
    target: options.Target,
    output: options.ModelOutput,
    family: options.ModelFamily = options.Family.AUTO,
    numeric: options.Numeric = None,
    categorical: options.Categorical = None,
    text: options.Text = None,
    ignore: options.Ignore = None,
    group: options.Group = None,
    weight: options.Weight = None,
    select: options.Select = False,
    max_columns: options.MaxColumns = None,
    priors: options.Priors = None,
    costs: options.Costs = None,
    shrinkage: options.Shrinkage = None,
    pooling: options.Pooling = None,
    unbiased: options.Unbiased = False,
    covariance: options.Covariance = None,
    components: options.Components = None,
    half_life: options.HalfLife = None,
    keep_rows: options.KeepRows = None,
    seed: options.Seed = None,
    threads: options.Threads = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Learn a model from labelled rows."""
    from posteriori.cli.data import infer_schema, labelled_rows, open_files
    from posteriori.cli.overwriting import MODEL, check_output
    from posteriori.cli.settings import rule_of, specification_of, stepwise_of
    from posteriori.files.loading import GROUPS, WEIGHTS
    from posteriori.model.summary import describe_columns
    from posteriori.training import learning

    check_output(output, [*data.paths, costs], MODEL)
    specification = specification_of(
        family,
        shrinkage=shrinkage,
        pooling=pooling,
        unbiased=unbiased,
        covariance=covariance,
        components=components,
        half_life=half_life,
        keep_rows=keep_rows,
        seed=seed,
    )
    rule, stepwise = rule_of(priors, costs), stepwise_of(select, max_columns)

    def fitted(schema: "Schema", rows: "Source") -> "Learner":
        if stepwise:
            chosen = stepwise.select(rows, schema)
            notice(*str(chosen.steps).splitlines())
            roles = [name for name, why in schema.reasons.items() if why in (GROUPS, WEIGHTS)]
            schema, rows = chosen.narrowed(roles), chosen.rows(rows)
        return learning.start(specification, schema, rule, rows)

    with open_files(data, [target]) as files:
        infer = partial(
            infer_schema,
            target=target,
            numeric=numeric,
            categorical=categorical,
            text=text,
            ignore=ignore,
            group=group,
            weight=weight,
        )
        if scheduler is None:
            schema = infer(files)
            learner = fitted(schema, labelled_rows(files, schema))
        else:
            from posteriori.files.lookalikes import Respelled
            from posteriori.tables.suspects import Watched
            from posteriori.training.distributed.files import RemoteRows, connect

            with connect(scheduler, files) as remote:
                schema = remote.together(infer)
                rows: Source = Respelled(RemoteRows(remote, schema), schema, files.note)
                if family is options.Family.AUTO:  # The others bring no sample of rows here.
                    rows = Watched(rows, schema, files.note)
                learner = fitted(schema, rows)
    notice(*describe_columns(learner.model.schema))
    _save(learner, output)


def update(
    model_file: options.ModelFile,
    data: options.Data,
    output: options.ModelOutput,
    target: options.OtherTarget = None,
    priors: options.Priors = None,
    costs: options.Costs = None,
    half_life: options.HalfLife = None,
    keep_rows: options.KeepRows = None,
    threads: options.Threads = None,
) -> None:
    """Add labelled rows to a model."""
    from posteriori.cli.data import labelled_rows, open_files
    from posteriori.cli.overwriting import MODEL, check_output
    from posteriori.cli.settings import rule_over, with_memory
    from posteriori.model.wording import listing
    from posteriori.storage.file import load_learner
    from posteriori.tables.kinds import EMPTY
    from posteriori.tables.levels import locate
    from posteriori.training import learning, revising

    check_output(output, [*data.paths, costs], MODEL)
    learner = load_learner(model_file)
    model = with_memory(learner.model, half_life, keep_rows)
    target, before = target or model.schema.target, model.schema
    model = replace(
        model,
        rule=rule_over(model.rule, priors, costs),
        schema=replace(before, target=before.target or target),
    )
    learner = replace(learner, model=model)
    with open_files(data, before) as files:
        remembered = model.schema.also_missing(files.missing_values(before.given_names))
        learner = replace(learner, model=replace(model, schema=remembered))
        if target and (doubtful := revising.doubtful_columns(learner)):
            learner = revising.rejudged(learner, files.first_cells(doubtful, target))
        schema = replace(learner.model.schema, target=target)
        learner = learning.learn(learner, labelled_rows(files, schema, _spellings(learner.model)))
    for name, old, new in zip(before.names, before.kinds, schema.kinds, strict=True):
        if new is not old:
            notice(f"Column {listing([name])} turns out to be {new}.")
    if empty := [name for name, reason in schema.reasons.items() if reason == EMPTY.reason]:
        notice(f"Still left out, as empty when fitted: {listing(empty)}. A new fit can use it.")
    classes = learner.model.classes
    if len(added := classes[locate(model.classes, classes) < 0]):
        notice(f"New: class {listing(added)}.")
    _save(learner, output)


def forget(
    model_file: options.ModelFile,
    data: options.Data,
    output: options.ModelOutput,
    target: options.OtherTarget = None,
    threads: options.Threads = None,
) -> None:
    """Take rows that a model has learned out of it again."""
    from posteriori.cli.data import labelled_rows, open_files
    from posteriori.cli.overwriting import MODEL, check_output
    from posteriori.storage.file import load_learner
    from posteriori.training.removal import without

    check_output(output, data.paths, MODEL)
    learner = load_learner(model_file)
    model = learner.model
    schema = replace(model.schema, target=target or model.schema.target)
    with open_files(data, schema) as files:
        learner = without(learner, labelled_rows(files, schema, _spellings(model)))
    _save(learner, output)


def merge(
    model_files: Annotated[list[str], Argument(metavar="MODEL", help="Two or more models.")],
    output: options.ModelOutput,
) -> None:
    """Pool models that were fitted on different rows."""
    from posteriori.cli.overwriting import MODEL, check_output
    from posteriori.files.lookalikes import abridged, describe_alike
    from posteriori.storage.file import load_learner
    from posteriori.training import learning

    first, *others = model_files
    if not others:
        raise ValueError("Give at least two models to merge.")
    check_output(output, [], MODEL)
    learner = load_learner(first)
    for path in others:
        other = load_learner(path)
        try:
            learner = learning.merge(learner, other)
        except ValueError as error:
            raise ValueError(f"{first} and {path}: {error}") from None
    model = learner.model
    named = [(None, model.classes), *model.levels.items()]
    notice(*abridged([line for name, each in named for line in describe_alike(each, name)]))
    _save(learner, output)


def _spellings(model: "Model") -> list[dict[Any, int]]:
    """The rows of each class, and an even share of all rows for each category."""
    sizes = dict(zip(model.classes.tolist(), map(math.ceil, model.sizes), strict=True))
    total = sum(sizes.values())
    return [
        sizes,
        *(
            dict.fromkeys(each.tolist(), total // max(len(each), 1) + 1)
            for each in model.levels.values()
        ),
    ]


def _save(learner: "Learner", output: str) -> None:
    from posteriori.model.wording import counted
    from posteriori.storage.file import save_learner
    from posteriori.training.learning import joined

    model = learner.model
    model.rule.check(model.classes, model.weights)
    notice(*(f"Warning: {warning}" for warning in model.warnings()))
    save_learner(joined(learner), output)
    classes, rows = counted(len(model.classes), "class"), counted(int(model.sizes.sum()), "row")
    notice(f"Saved {output}: {model.specification.name}, {classes}, {rows}.")
