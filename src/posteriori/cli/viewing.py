"""The commands that need only a model: show, sample and export."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from posteriori.cli import options
from posteriori.cli.terminal import notice, progress, result

if TYPE_CHECKING:
    from posteriori.files.output import Results
    from posteriori.model.model import Model

_CELLS_DRAWN_AT_A_TIME = 2**18


def show(model_file: options.ModelFile) -> None:
    """Say what a model has learned, in plain words."""
    from posteriori.model.summary import summary
    from posteriori.storage.file import load_model

    result(summary(load_model(model_file)))


def sample(
    model_file: options.ModelFile,
    rows: Annotated[int, Option("--rows", "-n", metavar="N", min=1, help="How many to draw.")] = 10,
    output: options.TableOutput = None,
    as_json: options.JsonLines = False,
    priors: options.Priors = None,
    seed: options.Seed = None,
) -> None:
    """Draw new labelled rows from a model."""
    from posteriori.cli.overwriting import TABLE, check_output
    from posteriori.cli.settings import with_rule
    from posteriori.files.output import write_table
    from posteriori.storage.file import load_model

    check_output(output, [model_file], TABLE)
    model = with_rule(load_model(model_file), priors, None)
    write_table(_drawn(model, rows, seed, output is None), output, as_json)


def export(
    model_file: options.ModelFile,
    output: Annotated[
        str,
        Option(
            "--output",
            "-o",
            metavar="FILE.onnx",
            callback=options.needs_a_name,
            help="Where to save it.",
        ),
    ],
    priors: options.Priors = None,
    costs: options.Costs = None,
    typicality: Annotated[
        bool, Option("--typicality", help="Add each row's typicality as a third output.")
    ] = False,
    float32: Annotated[
        bool, Option("--float32", help="Take numbers as float32, in place of float64.")
    ] = False,
) -> None:
    """Write a model as an ONNX graph."""
    from posteriori.cli.overwriting import GRAPH, check_output
    from posteriori.cli.settings import with_rule
    from posteriori.export import write_onnx
    from posteriori.storage.file import load_model

    check_output(output, [model_file, costs], GRAPH)
    model = with_rule(load_model(model_file), priors, costs)
    write_onnx(model, output, typicality, "float32" if float32 else "float64")
    notice(f"Saved {output}.")


def _drawn(model: "Model", n_rows: int, seed: int | None, shown: bool) -> Iterator["Results"]:
    """Yield the drawn rows a block at a time. `shown` says that they go to the terminal."""
    import numpy as np

    from posteriori.cli.results import unused_name
    from posteriori.model import sampling
    from posteriori.tables.batch import Labels

    random = np.random.default_rng(seed)
    schema = model.schema
    target = schema.target or unused_name("class", schema.names)
    size = _CELLS_DRAWN_AT_A_TIME // len(schema.names) + 1
    with progress("Drawing", beside_results=shown) as advance:
        for start in range(0, n_rows, size):
            columns, class_indices = sampling.sample(model, min(size, n_rows - start), random)
            yield columns | {target: Labels(class_indices, model.classes)}
            advance(start / n_rows)
