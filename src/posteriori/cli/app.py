"""The commands, and what happens around each of them."""

import errno
import inspect
import os
import sys
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, NoReturn

import typer

from posteriori import __version__
from posteriori.cli import WINDOWS, demo, insight, learning, predicting, viewing, warming
from posteriori.cli.options import Data
from posteriori.cli.terminal import notice

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_CLOSED_PIPE = 141  # What a shell reports for any program that SIGPIPE ends.

# Plain help and usage errors: importing Rich for them would double the wait.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"posteriori {__version__}")
        raise typer.Exit


@app.callback()
def _posteriori(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Learn what each class of a table looks like, and classify new rows by Bayes' rule.

    Start with: posteriori demo
    """


def _with_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Return the command with the fields of `Data` in place of its parameter `data`, if any."""
    own = inspect.signature(command).parameters
    fields = inspect.signature(Data).parameters
    if "data" not in own:
        return command

    def run(**arguments: Any) -> None:
        command(data=Data(**{name: arguments.pop(name) for name in fields}), **arguments)

    paths, *options = fields.values()
    spread = [paths if name == "data" else each for name, each in own.items()] + options
    vars(run)["__signature__"] = inspect.Signature(spread)
    return wraps(command)(run)


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Return the command, with a user's mistake as one message and no traceback."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        from posteriori.kernels.compiler import CompilerDisabledError, on_first_compile

        on_first_compile(_announce_compiling)
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_: notice(f"Warning: {message}")
                command(**arguments)
            sys.stdout.flush()
        except OSError as error:
            if _is_closed_pipe(error):
                _discard_output()
                raise typer.Exit(_CLOSED_PIPE) from None
            where = f"{error.filename}: " if error.filename else ""
            advice = " Make room, or write elsewhere." if error.errno in _NO_ROOM else ""
            _fail(f"{where}{error.strerror}.{advice}" if error.strerror else str(error))
        except MemoryError:
            _fail("There is not enough memory for this.")
        except (ValueError, ImportError, CompilerDisabledError) as error:
            _fail(str(error))

    return run


def _is_closed_pipe(error: OSError) -> bool:
    """Return whether the reader of standard output has gone.

    Windows reports that as an invalid argument. For a bad file name it would also name the file.
    """
    on_windows = WINDOWS and error.errno == errno.EINVAL and not error.filename
    return on_windows or isinstance(error, BrokenPipeError)


def _announce_compiling() -> None:
    notice("Compiling for this machine. Later runs reuse the result and start sooner.")


def _fail(message: str) -> NoReturn:
    try:
        sys.stdout.flush()
    except OSError:
        _discard_output()
    notice(f"Error: {message}")
    raise typer.Exit(1)


def _discard_output() -> None:
    """Drop what cannot be written, which Python would try again at exit, and complain about."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


for _command in (
    demo.demo,
    learning.fit,
    predicting.predict,
    viewing.show,
    insight.evaluate,
    insight.explain,
    insight.report,
    learning.update,
    learning.forget,
    learning.merge,
    viewing.sample,
    viewing.export,
    warming.warm_up,
):
    app.command()(_guarded(_with_file_options(_command)))
