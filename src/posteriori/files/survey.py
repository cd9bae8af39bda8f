"""Column kinds of files, from as little reading as is safe.

The first rows settle a column of varied numbers. Any other column may change further down, as in
a file sorted by class, so its values are counted over all the rows.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from posteriori.files.cells import cast_numbers
from posteriori.files.matching import match_columns
from posteriori.files.reader import Piece, Reader
from posteriori.files.target import read_target, refuse_measurement
from posteriori.files.threads import map_ahead
from posteriori.tables.columns import arrow
from posteriori.tables.columns.census import Census, add_censuses, take_census
from posteriori.tables.columns.factors import factorise
from posteriori.tables.kinds import judge_start
from posteriori.tables.kinds.identifiers import MIN_EVIDENCE
from posteriori.tables.kinds.rules import judge_census
from posteriori.tables.kinds.verdicts import Verdict
from posteriori.tables.schema import Kind, MissingValue

_FIRST_ROWS = 10_000  # About a block of the file, so they cost no further reading.
_MIN_MATRIX_COLUMNS = 101  # Among this many columns of numbers, one with few values is a count.
_MAX_NAMED_FILES = 3
_SPILL = Verdict(Kind.IGNORED, "unnamed and nearly empty")


def survey(
    readers: Sequence[Reader],
    names: Sequence[str],
    target: str,
    check_target: bool,
    missing_values: Mapping[str, Sequence[MissingValue]],
) -> dict[str, Verdict]:
    """Return a verdict on each named column, from the rows that have a label."""
    notation = readers[0].notation
    head, is_whole = first_rows(readers, names, target)
    *features, labels = head.columns
    if check_target:
        refuse_measurement(*read_target(labels, ends_file=False), target, notation)
    starts = {
        name: cast_numbers(cells, notation) for name, cells in zip(names, features, strict=True)
    }
    n_cast = sum(isinstance(start, np.ndarray) for start in starts.values())
    is_matrix = n_cast >= _MIN_MATRIX_COLUMNS

    verdicts = {}
    for name, start in starts.items():
        verdict = judge_start(start, name, missing_values.get(name, ()))
        if _is_spill(name, start):
            verdicts[name] = _SPILL
        elif verdict and (is_whole or is_matrix or not _may_be_codes(start)):
            verdicts[name] = verdict

    doubtful = [name for name in names if name not in verdicts]
    if is_whole or not doubtful:
        censuses = [take_census(starts[name]) for name in doubtful]
    else:
        censuses = _count_values(readers, doubtful, target)
    for name, census in zip(doubtful, censuses, strict=True):
        verdicts[name] = judge_census(census, name, notation, missing_values.get(name, ()))
    return verdicts


class NoRowsError(ValueError):
    """The files hold no row to use."""


def no_rows(readers: Sequence[Reader], target: str | None) -> NoRowsError:
    files = ", ".join(reader.name for reader in readers[:_MAX_NAMED_FILES])
    if len(readers) > _MAX_NAMED_FILES:
        files += ", ..."
    lacking = "rows of data" if target is None else f"rows of data with a label in {target!r}"
    return NoRowsError(f"{files}: there is a header but no {lacking}.")


def first_rows(readers: Sequence[Reader], names: Sequence[str], target: str) -> tuple[Any, bool]:
    """Return the first labelled rows, target last, and whether they are all there is."""
    for reader in readers:
        wanted = match_columns(reader, [*names, target])
        for piece in reader.pieces(wanted):
            table = _labelled(reader, wanted, piece)
            if len(table):
                is_whole = piece.last and len(readers) == 1 and len(table) < _FIRST_ROWS
                return table[:_FIRST_ROWS], is_whole
    raise no_rows(readers, target)


def _count_values(readers: Sequence[Reader], names: Sequence[str], target: str) -> list[Census]:
    """Return the census of each named column, from one pass over the files."""
    totals: list[Census] = [Counter() for _ in names]
    for reader in readers:
        wanted = match_columns(reader, [*names, target])
        count = partial(_count_piece, reader, wanted)
        for censuses in map_ahead(count, reader.pieces(wanted), len(wanted)):
            totals = list(map(add_censuses, totals, censuses))
    return totals


def _count_piece(reader: Reader, wanted: Sequence[int], piece: Piece) -> list[Census]:
    *features, _ = _labelled(reader, wanted, piece).columns
    return [take_census(cast_numbers(column, reader.notation)) for column in features]


def _labelled(reader: Reader, wanted: Sequence[int], piece: Piece) -> Any:
    """Return the rows of a piece that have a label, which is the last wanted column."""
    table = reader.parse(piece, wanted)
    codes, _ = read_target(table.column(len(wanted) - 1), piece.last)
    labelled = codes >= 0
    return table if labelled.all() else table.filter(arrow.from_numpy(labelled))


def _is_spill(name: str, values: Any) -> bool:
    """Return whether a column has only what a few long rows or notes in a margin put there."""
    if not name.startswith("Unnamed: "):
        return False
    if isinstance(values, np.ndarray):
        is_filled = ~np.isnan(values)
    else:
        codes, _ = factorise(values)
        is_filled = codes >= 0
    a_tenth = max(len(values) // 10, 1)
    return len(values) > 1 and int(is_filled.sum()) <= a_tenth


def _may_be_codes(start: Any) -> bool:
    """Return whether text began with a few whole numbers, which words may join further down."""
    if not isinstance(start, np.ndarray):
        return False
    numbers = start[~np.isnan(start)]
    return bool((numbers == np.floor(numbers)).all()) and len(np.unique(numbers)) < MIN_EVIDENCE
