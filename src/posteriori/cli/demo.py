"""The demo command: the main job on built-in data, through the real commands."""

import shlex
import sys
from itertools import chain, count
from pathlib import Path
from typing import Annotated

from typer import Context, Exit, Option

from posteriori.cli.terminal import result

_FOLDER = "posteriori-demo"
_FILES = ("train.csv", "new.csv", "model.bayes", "report.html")
_NEW_ROWS = """\
case,x1,x2
usual,2.5,-1.5
between,-1,0.5
x2 missing,-3,
far away,80,-60
"""


def demo(
    context: Context,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FOLDER", help=f"Where to write. [default: {_FOLDER}]"),
    ] = None,
) -> None:
    """Fit, predict and report on built-in data, showing each command."""
    from posteriori.datasets import three_classes
    from posteriori.files.output import write_table

    def run(purpose: str, *words: str) -> None:
        result("", f"# {purpose}", f"$ posteriori {shlex.join(words)}")
        sys.stdout.flush()
        if status := context.find_root().command.main(words, standalone_mode=False):
            raise Exit(status)

    folder = _make_folder(output)
    train, new, model, report = (str(folder / name) for name in _FILES)
    X, y = three_classes()
    write_table([{"x1": X[:, 0].round(3), "x2": X[:, 1].round(3), "kind": y}], train)
    Path(new).write_text(_NEW_ROWS)
    result(f"Wrote {len(y)} labelled rows to {train}, and some new ones to {new}.")
    run("Learn what each kind looks like.", "fit", train, "--target", "kind", "-o", model)
    run("See what was learned.", "show", model)
    run(
        "Classify the new rows, and abstain on those that are novel or ambiguous.",
        *("predict", model, new, "--keep", "case"),
        *("--min-typicality", "0.001", "--min-probability", "0.9"),
    )
    run("Compare models, with figures.", "report", train, "--target", "kind", "-o", report)
    result("", f"Open {report} in a browser.")


def _make_folder(given: str | None) -> Path:
    """Return a folder, made if need be, in which the demo replaces nothing."""
    if given is None:
        numbered = (f"{_FOLDER}-{number}" for number in count(2))
        given = next(name for name in chain([_FOLDER], numbered) if not Path(name).exists())
    folder = Path(given)
    for path in (folder / name for name in _FILES):
        if path.exists():
            raise ValueError(f"The demo would replace {path}. Give another folder with -o.")
    folder.mkdir(parents=True, exist_ok=True)
    return folder
