"""The predict command."""

from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Option

from posteriori.cli import options
from posteriori.cli.terminal import notice, progress

if TYPE_CHECKING:
    from posteriori.files.table import Files
    from posteriori.model.model import Model
    from posteriori.model.shift import PriorEstimate

_MAX_PRIORS_SHOWN = 20


def predict(
    model_file: options.ModelFile,
    data: options.Data,
    output: options.TableOutput = None,
    as_json: options.JsonLines = False,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy a column to the output. Repeatable.")
    ] = None,
    priors: options.Priors = None,
    estimate_priors: Annotated[
        bool, Option("--estimate-priors", help="Estimate the priors from these rows first.")
    ] = False,
    costs: options.Costs = None,
    min_typicality: Annotated[
        float | None, Option(metavar="P", help="Abstain on less typical rows, as novel.")
    ] = None,
    min_probability: Annotated[
        float | None, Option(metavar="P", help="Abstain where no class reaches this, as ambiguous.")
    ] = None,
    top: Annotated[
        int | None,
        Option(metavar="K", min=1, help="Give only the K likeliest classes of each row."),
    ] = None,
    class_typicality: Annotated[
        bool, Option("--class-typicality", help="Also give a p-value for each class.")
    ] = False,
    threads: options.Threads = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Classify rows, with probabilities and typicality."""
    from posteriori.cli.data import column_names, open_files
    from posteriori.cli.overwriting import TABLE, check_not_data, check_output
    from posteriori.cli.results import Predictor
    from posteriori.cli.settings import with_rule
    from posteriori.files.output import write_table
    from posteriori.storage.file import load_model

    check_output(output, [model_file, *data.paths, costs], TABLE)
    if estimate_priors and priors is not None:
        raise ValueError("Give --priors or --estimate-priors, not both.")
    model = with_rule(load_model(model_file), priors, costs)
    with open_files(data, model.schema) as files, ExitStack() as stack:
        check_not_data(output, files)
        remote = None
        if scheduler is not None:
            from posteriori.training.distributed.files import connect

            remote = stack.enter_context(connect(scheduler, files))
        if estimate_priors:
            estimate = partial(_estimate_priors, model)
            shares, warning = remote.together(estimate) if remote else estimate(files)
            model = model.with_rule(replace(model.rule, priors=shares.tolist()))
            notice(_describe_priors(model))
            if warning:
                notice(f"Warning: {warning}")
        predictor = Predictor(model, min_typicality, min_probability, top, class_typicality)
        predictor = predictor.keeping(files, column_names(files, keep))
        if remote:
            results = (part for parts in remote.each(predictor.whole) for part in parts)
        else:
            advance = stack.enter_context(progress("Predicting", beside_results=output is None))
            results = predictor.stream(files, advance)
        write_table(stack.enter_context(closing(results)), output, as_json)


def _estimate_priors(model: "Model", files: "Files") -> "PriorEstimate":
    from posteriori.model.shift import estimate_priors

    with progress("Estimating priors") as advance:
        batches = files.batches(model.schema, labelled=False, progress=advance)
        return estimate_priors(model, map(model.known.align, batches))


def _describe_priors(model: "Model") -> str:
    pairs = zip(model.classes[:_MAX_PRIORS_SHOWN].tolist(), model.priors, strict=False)
    listed = ", ".join(f"{label}={share:.4g}" for label, share in pairs)
    return f"Estimated priors: {listed}{', ...' * (len(model.classes) > _MAX_PRIORS_SHOWN)}"
