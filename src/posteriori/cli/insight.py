"""The commands that judge and explain: evaluate, explain and report."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from posteriori.cli import options
from posteriori.cli.terminal import notice, progress, result

if TYPE_CHECKING:
    from posteriori.analysis.task import Task
    from posteriori.files.table import Files
    from posteriori.model.rule import DecisionRule
    from posteriori.model.sample import Sample
    from posteriori.model.specification import Specification
    from posteriori.report.page import Record
    from posteriori.tables.batch import Array
    from posteriori.tables.schema import Schema


Folds = Annotated[
    int | None, Option(metavar="N", min=2, help="The folds of cross-validation. [default: 5]")
]
LeaveOneOut = Annotated[bool, Option("--loo", help="Leave one row, or one group, out at a time.")]
Positive = Annotated[str | None, Option(metavar="LABEL", help="Of two classes, the one to detect.")]


def evaluate(
    data: options.Data,
    target: options.Target,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of tables.")] = False,
    folds: Folds = None,
    loo: LeaveOneOut = False,
    positive: Positive = None,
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
    seed: options.Seed = None,
    threads: options.Threads = None,
) -> None:
    """Measure a model on held-out rows, beside the other kinds."""
    import json
    from dataclasses import replace

    from posteriori.analysis.splits import split
    from posteriori.analysis.validation import cross_validate
    from posteriori.cli.data import infer_schema, open_files
    from posteriori.cli.settings import rule_of, specification_of, stepwise_of

    specification = specification_of(
        family,
        shrinkage=shrinkage,
        pooling=pooling,
        unbiased=unbiased,
        covariance=covariance,
        components=components,
        seed=seed if family is options.Family.AUTO else None,
    )
    rule, stepwise, cv = rule_of(priors, costs), stepwise_of(select, max_columns), _cv(folds, loo)
    with open_files(data, [target]) as files:
        schema = infer_schema(files, target, categorical, text, ignore, group, weight, numeric)
        task, sample = _read(files, specification, schema, rule, seed or 0)
    found = cross_validate(replace(task, prepare=stepwise), split(task, cv, seed or 0), positive)
    whole = {"sampled": not sample.is_whole, "total_rows": sample.n_rows}
    result(json.dumps(found.to_dict() | whole) if as_json else str(found))


def explain(
    model_file: options.ModelFile,
    data: options.Data,
    row: Annotated[int, Option(metavar="N", min=1, help="The data row, counting from 1.")] = 1,
    priors: options.Priors = None,
    costs: options.Costs = None,
) -> None:
    """Show Bayes' rule for one row, and what each column contributed."""
    from dataclasses import replace

    from posteriori.analysis import explanation
    from posteriori.cli.data import open_files
    from posteriori.cli.settings import with_rule
    from posteriori.model.wording import counted
    from posteriori.storage.file import load_model

    model, n_rows = with_rule(load_model(model_file), priors, costs), 0
    with open_files(data, model.schema) as files:
        for batch in files.batches(model.schema, labelled=False):
            if row <= (n_rows := batch.start + len(batch)):
                one = model.known.align(batch.take(slice(row - 1 - batch.start, row - batch.start)))
                return result(str(explanation.explain(model, replace(one, start=row - 1))))
    raise ValueError(f"There is no row {row:,}: the data have {counted(n_rows, 'row')}.")


def report(
    data: options.Data,
    target: options.Target,
    output: Annotated[
        str, Option("--output", "-o", metavar="FILE", help="Where to write the page.")
    ],
    folds: Folds = None,
    loo: LeaveOneOut = False,
    positive: Positive = None,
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
    seed: options.Seed = None,
    threads: options.Threads = None,
) -> None:
    """Write one HTML page on how well, and why, the classes can be told apart."""
    from posteriori.analysis.splits import split
    from posteriori.cli.data import infer_schema, open_files
    from posteriori.cli.overwriting import PAGE, check_output
    from posteriori.cli.settings import rule_of, specification_of, stepwise_of
    from posteriori.files.atomic import replacing
    from posteriori.report import page, verdict
    from posteriori.report.study import Study

    check_output(output, [*data.paths, costs], PAGE)
    specification = specification_of(family, seed=seed if family is options.Family.AUTO else None)
    rule, stepwise, cv = rule_of(priors, costs), stepwise_of(select, max_columns), _cv(folds, loo)
    with open_files(data, [target]) as files:
        schema = infer_schema(files, target, categorical, text, ignore, group, weight, numeric)
        task, sample = _read(files, specification, schema, rule, seed or 0)
        study = Study(
            task, split(task, cv, seed or 0), sample.n_rows, sample.totals, stepwise, positive
        )
        positions = sample.positions[study.evaluation.rows[study.quoted_rows]]
        records = _records(files, schema, positions, page.quoted_columns(study))
    # Only the files' own names: their folders are nobody else's business.
    source = ", ".join("standard input" if path == "-" else Path(path).name for path in data.paths)
    notices = files.notices
    for path in data.paths:
        notices = [each.replace(path, Path(path).name) for each in notices]
    html = page.render(study, source, notices, records)
    if output == "-":
        return result(html.encode("ascii", "xmlcharrefreplace").decode())
    with replacing(output) as temporary:
        temporary.write_text(html, encoding="utf-8")
    notice(verdict.headline(study), f"Saved {output}.")


def _cv(folds: int | None, loo: bool) -> int | str:
    if loo and folds:
        raise ValueError("Give either --folds or --loo.")
    return "loo" if loo else folds or 5


def _read(
    files: "Files",
    specification: "Specification",
    schema: "Schema",
    rule: "DecisionRule",
    seed: int,
) -> tuple["Task", "Sample"]:
    """The files' rows or, of many, a sample that is drawn in one pass."""
    from dataclasses import replace

    from posteriori.analysis.task import Task
    from posteriori.cli.data import labelled_rows
    from posteriori.model.summary import describe_columns
    from posteriori.model.tuned import capacity
    from posteriori.model.wording import listing
    from posteriori.training.sample import draw

    sample = draw(labelled_rows(files, schema), schema, capacity(schema), seed)
    assert sample is not None  # Files without rows are refused as they are read.
    if len(sample.classes) < 2:
        raise ValueError(
            f"Every row has the label {listing(sample.classes)}, so there is nothing to tell "
            "apart. Check --target."
        )
    rule.check(sample.classes, sample.totals)
    notice(*describe_columns(schema))
    batch = sample.weighted()
    if sample.is_whole:
        batch = replace(batch, weights=sample.rows.weights)
    else:
        notice(f"Using a random sample of {len(batch):,} of the {sample.n_rows:,} rows.")
    return Task(specification, schema, rule, batch, is_sample=not sample.is_whole), sample


def _records(
    files: "Files", schema: "Schema", positions: "Array", columns: list[str]
) -> list["Record"]:
    """The labelled rows at these positions, numbered among all rows as --row counts them."""
    import numpy as np

    from posteriori.files.target import read_target
    from posteriori.report.page import Record

    if not len(positions):
        return []
    assert schema.target is not None
    found, passed = {}, 0
    with progress("Finding rows") as advance:
        keep = [schema.target, *columns]
        for batch, kept in files.batches_keeping(schema, keep, progress=advance):
            labelled = np.flatnonzero(read_target(kept[schema.target], False)[0] >= 0)
            for position in positions[(positions >= passed) & (positions < passed + len(labelled))]:
                at = int(labelled[position - passed])
                cells = {name: kept[name][at].as_py() or "" for name in columns}
                found[position] = Record(batch.start + at + 1, cells)
            if (passed := passed + len(labelled)) > positions.max():
                break
    return [found[position] for position in positions]
