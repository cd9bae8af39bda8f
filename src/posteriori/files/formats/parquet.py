"""Parquet files, and folders of them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import FileSelector, LocalFileSystem

from posteriori.files.formats.typed import Typed
from posteriori.tables.columns import arrow
from posteriori.tables.columns.spelling import quoted

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


class Parquet(Typed):
    """A `Reader` of one Parquet file. `partition` adds columns that have one value throughout."""

    def __init__(
        self,
        path: Path,
        name: str,
        needs: Sequence[str],
        partition: Mapping[str, str] | None = None,
    ) -> None:
        self.path = path
        self.name = name
        with self._open() as file:
            schema = file.schema_arrow
            n_rows = file.metadata.num_rows
        # An unnamed pandas index is no column, except to a model that was once fitted on it.
        fields = [
            field
            for field in schema
            if field.name in needs or not _PANDAS_INDEX.fullmatch(field.name)
        ]
        stored = set(schema.names)
        self._constants = {
            key: text for key, text in (partition or {}).items() if key not in stored
        }
        added = [pa.field(key, pa.large_string()) for key in self._constants]
        super().__init__(name, path.stat().st_size, pa.schema([*fields, *added]), n_rows)

    def tables(self, stored: Sequence[int], n_rows: int) -> Iterator[Any]:
        names = [self._stored_names[j] for j in stored]
        in_file = [name for name in names if name not in self._constants]
        with self._open() as file:
            for batch in file.iter_batches(n_rows, columns=in_file):
                yield pa.Table.from_arrays([self._column(batch, name) for name in names], names)

    def _column(self, batch: Any, name: str) -> Any:
        if name in self._constants:
            return pa.repeat(arrow.from_strings([self._constants[name]])[0], len(batch))
        return batch[name]

    @contextmanager
    def _open(self) -> Iterator[Any]:
        # Opened here, because Arrow would take some names for URLs.
        with pa.OSFile(str(self.path)) as source:
            try:
                yield pq.ParquetFile(source, buffer_size=2**16, pre_buffer=False)
            except (pa.ArrowException, OSError) as error:
                raise ValueError(
                    f"{self.name} is a damaged or cut-off Parquet file: {quoted(error)}"
                ) from None


def read_folder(folder: Path, name: str, needs: Sequence[str]) -> list[Parquet]:
    """Return a reader for each Parquet file below the folder."""
    if (folder / "_delta_log").exists() or any(folder.glob("metadata/*.metadata.json")):
        raise ValueError(
            f"{name} is a Delta or Iceberg table, whose files may hold rows that were since "
            "deleted. Export its current rows as Parquet."
        )
    readers = []
    others = []
    for path in _data_files(folder):
        below = path.relative_to(folder)
        if not _is_parquet(path):
            others.append(below)
            continue
        readers.append(Parquet(path, str(Path(name, below)), needs, _partition(below)))
    if not readers:
        raise ValueError(f"{name} is a folder with no Parquet file. Name the files to read.")
    if others:
        readers[0].notices.append(
            f"{name}: skipped the files that are not Parquet, such as {quoted(others[0])}."
        )
    return readers


def _partition(path: Path) -> dict[str, str]:
    """Return the columns, and their values, that folders such as `year=2024` give a file."""
    partition = {}
    for folder in path.parent.parts:
        if "=" in folder:
            key, text = folder.split("=", 1)
            partition[unquote(key)] = "" if text == _NULL_PARTITION else unquote(text)
    return partition


def _data_files(folder: Path) -> list[Path]:
    """Return the files of a dataset as PyArrow finds them, following links, in natural order."""
    found = LocalFileSystem().get_file_info(FileSelector(str(folder), recursive=True))
    paths = [Path(each.path) for each in found if each.is_file]
    shown = [path for path in paths if not any(map(_is_hidden, path.relative_to(folder).parts))]
    return sorted(shown, key=_natural_order)


def _is_hidden(part: str) -> bool:
    """Return whether a name is one such as _SUCCESS or .crc, and no partition such as _year=1."""
    return part.startswith((".", "_")) and "=" not in part


def _is_parquet(path: Path) -> bool:
    """Return whether a file is Parquet by its start or, so that damage is reported, its name."""
    with path.open("rb") as file:
        return file.read(4) == b"PAR1" or path.suffix.lower() in (".parquet", ".parq", ".pq")


def _natural_order(path: Path) -> list[Any]:
    """Return a key by which part.2 sorts before part.10."""
    runs: list[Any] = re.split(r"(\d+)", str(path))
    runs[1::2] = map(int, runs[1::2])  # Every second run is digits.
    return runs
