"""Keeping the user's files safe from what a command writes."""

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

from posteriori.files.atomic import names_a_descriptor, replacing
from posteriori.files.table import Files
from posteriori.storage.file import is_model_file


class Product(NamedTuple):
    """What a command writes, and whether an existing file may be replaced by it."""

    name: str
    may_replace: Callable[[str], bool]


def _starts_with(*starts: bytes) -> Callable[[str], bool]:
    """Return a test of whether a file begins in one of these ways, in any letter case."""

    def test(path: str) -> bool:
        with open(path, "rb") as file:
            return file.read(64).lstrip(b" \r\n").lower().startswith(starts)

    return test


MODEL = Product("a model", is_model_file)
GRAPH = Product("an ONNX graph", _starts_with(b"\x08"))  # The tag of its first field, the version.
PAGE = Product("a report", _starts_with(b"<!doctype html", b"<html"))
TABLE = Product("a table", lambda path: not is_model_file(path))


class _Rehearsal(Exception):
    """Abandons a write that was begun only to see that it could be."""


def check_output(output: str | None, inputs: Iterable[str | None], product: Product) -> None:
    """Refuse, before any work, an output that cannot be written or that would destroy something.

    With the name forgotten in `-o part*.csv`, the shell makes the first data file the output.
    """
    if output is None or output == "-":
        return
    with suppress(_Rehearsal), replacing(output):
        raise _Rehearsal
    if not os.path.isfile(output):
        return
    if any(_would_destroy(output, given) for given in inputs if given):
        raise ValueError(
            f"{output} is also an input, which writing would destroy. Give another name with -o."
        )
    if _holds_something(output) and not product.may_replace(output):
        raise ValueError(
            f"{output} exists and is not {product.name}, so it is not replaced. "
            "Give another name with -o, or remove it first."
        )


def check_not_data(output: str | None, files: Files) -> None:
    """Refuse to put predictions in place of a table that is shaped like the data."""
    if output is None or output == "-" or not _holds_something(output):
        return
    is_data = False
    # Earlier predictions have one plain header, whatever the data have.
    plain = replace(files.options, header=None, header_row=None, skip_rows=None)
    with suppress(ValueError, ImportError), Files(output, **asdict(plain)) as existing:
        is_as_wide = len(existing.columns) == len(files.columns)
        is_data = is_as_wide and "prediction" not in existing.columns
    if is_data:
        raise ValueError(
            f"{output} exists and looks like more of the data, so it is not replaced. "
            "Give another name with -o, or remove it first."
        )


def _would_destroy(output: str, given: str) -> bool:
    """Return whether an existing output is this input, or lies in the folder that it names."""
    try:
        if given == "-":
            return os.path.samestat(os.fstat(sys.stdin.fileno()), os.stat(output))
        is_inside = Path(output).resolve().is_relative_to(Path(given).resolve())
        return os.path.samefile(given, output) or is_inside
    except OSError:  # Reading the input will say what is wrong.
        return False


def _holds_something(path: str) -> bool:
    """Return whether replacing a file would lose anything. /dev/stdout is only appended to."""
    return os.path.isfile(path) and os.path.getsize(path) > 0 and not names_a_descriptor(path)
