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

_KEPT_BYTES = 2**26
_LEVEL_BYTES = 80  # A short Python string and the pointer to it.


@contextmanager
def open_files(data: Data, needs: Sequence[str] | Schema) -> Iterator[Files]:
    """The files as one table. Their notices are printed at the end, since they explain errors.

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
    """The values of a repeated option.

    "a,b" is two names, unless a column is called that, and a vector is all its elements.
    """
    columns, names = set(files.columns), []
    for each in given or ():
        for name in [each] if each in columns else each.split(","):
            elements = takewhile(columns.__contains__, (f"{name}[{j}]" for j in count()))
            names += [name] if name in columns else list(elements) or [name]
    return names


def labelled_rows(files: Files, schema: Schema, known: Sequence[Mapping[Any, int]] = ()) -> Source:
    """A source for training, which parses the files only once if their rows are few.

    `known` is as for `Respelled`.
    """
    kept: list[Batch] = []

    def batches() -> Iterator[Batch]:
        if kept:
            yield from kept
            return
        seen: list[Batch] = []
        size, fits = 0, True

        def advance(share: float) -> None:
            nonlocal fits
            show(share)
            fits &= size <= share * _KEPT_BYTES  # A large table is known for one from its start.
            if not fits:
                seen.clear()

        with progress("Reading") as show:
            for batch in files.batches(schema, labelled=True, progress=advance):
                size += _size(batch)
                seen.append(batch)
                yield batch
        if fits:
            kept.extend(seen)

    return Watched(Respelled(Stream(batches), schema, files.note, known), schema, files.note)


def _size(batch: Batch) -> int:
    """Roughly, in bytes."""
    codes, levels = batch.categorical
    cells = len(batch) * (batch.numeric.shape[1] + 1) + sum(
        2 * bag.counts.nnz for bag in batch.text
    )
    names = sum(map(len, levels)) + sum(len(bag.words) for bag in batch.text)
    return int(8 * cells + codes.nbytes + _LEVEL_BYTES * names)
