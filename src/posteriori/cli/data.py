"""The files that a command reads."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from itertools import count, takewhile
from typing import Any

from posteriori.cli.options import Data
from posteriori.cli.terminal import notice, progress
from posteriori.files.lookalikes import Respelled
from posteriori.files.table import Files
from posteriori.tables.batch import Batch
from posteriori.tables.schema import Schema
from posteriori.tables.source import Source, Stream
from posteriori.tables.suspects import Watched

_KEPT_BYTES = 2**26  # A table up to this size stays in memory between passes.
_LEVEL_BYTES = 80  # A short Python string and the pointer to it.


@contextmanager
def open_files(data: Data, needs: Sequence[str] | Schema) -> Iterator[Files]:
    """Yield the files as one table, and print their notices at the end, even after an error.

    `needs` are the columns by which the header, and the sheet of a spreadsheet, are found.
    """
    if isinstance(needs, Schema):
        needs = [name for name in needs.given_names if name not in needs.reasons]
    with Files(**asdict(data), needs=needs) as files:
        try:
            yield files
        finally:
            notice(*files.notices)


def infer_schema(
    files: Files,
    target: str,
    categorical: Sequence[str] | None = None,
    text: Sequence[str] | None = None,
    ignore: Sequence[str] | None = None,
    group: str | None = None,
    weight: str | None = None,
    numeric: Sequence[str] | None = None,
) -> Schema:
    """Return the schema of the files, given the options that name columns."""
    return files.infer_schema(
        target,
        numeric=column_names(files, numeric),
        categorical=column_names(files, categorical),
        text=column_names(files, text),
        ignore=column_names(files, ignore),
        group=group,
        weight=weight,
    )


def column_names(files: Files, given: Sequence[str] | None) -> list[str]:
    """Return the columns that the values of a repeated option name.

    "a,b" is two names, unless a column is called that, and a vector is all its elements.
    """
    columns = set(files.columns)
    names = []
    for value in given or ():
        for name in [value] if value in columns else value.split(","):
            elements = list(takewhile(columns.__contains__, (f"{name}[{j}]" for j in count())))
            if elements and name not in columns:
                names += elements
            else:
                names.append(name)
    return names


def labelled_rows(files: Files, schema: Schema, known: Sequence[Mapping[Any, int]] = ()) -> Source:
    """Return a source for training, which mends stray spellings and names suspect columns.

    `known` is as for `Respelled`.
    """
    rows = Stream(_Passes(files, schema).batches)
    respelled = Respelled(rows, schema, files.note, known)
    return Watched(respelled, schema, files.note)


class _Passes:
    """Passes over the labelled rows of files. A small table is parsed only in the first."""

    def __init__(self, files: Files, schema: Schema) -> None:
        self._files = files
        self._schema = schema
        self._kept: list[Batch] = []

    def batches(self) -> Iterator[Batch]:
        return iter(self._kept) if self._kept else self._read()

    def _read(self) -> Iterator[Batch]:
        seen: list[Batch] = []
        n_bytes = 0
        is_small = True

        def advance(share: float) -> None:
            nonlocal is_small
            show(share)
            # The size so far predicts the whole, so a large table is let go from its start.
            if n_bytes > share * _KEPT_BYTES:
                is_small = False
            if not is_small:
                seen.clear()

        with progress("Reading") as show:
            for batch in self._files.batches(self._schema, labelled=True, progress=advance):
                n_bytes += _rough_bytes(batch)
                seen.append(batch)
                yield batch
        if is_small:
            self._kept = seen


def _rough_bytes(batch: Batch) -> int:
    """Return about how much memory a batch takes."""
    codes, levels = batch.categorical
    n_numbers = len(batch) * (batch.numeric.shape[1] + 1)  # With the labels.
    n_numbers += sum(2 * bag.counts.nnz for bag in batch.text)  # A count and its position.
    n_texts = sum(map(len, levels)) + sum(len(bag.words) for bag in batch.text)
    return int(8 * n_numbers + codes.nbytes + _LEVEL_BYTES * n_texts)
