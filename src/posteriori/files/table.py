"""Tables in files of any format, in folders and on standard input."""

import os
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from posteriori.files.cells import as_text, cast_numbers, trimmed
from posteriori.files.formats import open_readers
from posteriori.files.formats.delimited import Delimited
from posteriori.files.formats.records import Records
from posteriori.files.loading import GROUPS, WEIGHTS, Loader
from posteriori.files.matching import check_header, given_columns, match_columns
from posteriori.files.reader import Options, Reader
from posteriori.files.survey import first_rows, no_rows, survey
from posteriori.files.threads import map_ahead
from posteriori.tables.batch import Batch
from posteriori.tables.columns.lookalikes import fold
from posteriori.tables.columns.spelling import MISSING_NUMBER, quoted
from posteriori.tables.kinds.declarations import declared_gaps, declared_kinds
from posteriori.tables.kinds.screening import as_grouped, screened
from posteriori.tables.kinds.verdicts import Verdict, build_schema
from posteriori.tables.names import find_column
from posteriori.tables.schema import Kind, MissingValue, Schema
from posteriori.tables.source import Stream

Name = str | os.PathLike[str]
Progress = Callable[[float], None]


class Files:
    """One table in one or more files, read in batches as often as needed.

    A fault in the data is a `ValueError` that names the file, line and column; a file that cannot
    be opened is an `OSError`. Pickling keeps only the paths and options.

    Parameters
    ----------
    paths : path or iterable of paths
        Files or folders of Parquet files, taken literally. "-" is standard input.
    **options
        Those of `Options`. Messages refer to them as --encoding and so on.

    Attributes
    ----------
    notices : list of str
        One-line remarks for the user, without repeats. Show them after reading, as plain text.

    Examples
    --------
    >>> with Files("penguins.csv") as files:  # doctest: +SKIP
    ...     schema = files.infer_schema("species")
    ...     n_rows = sum(len(batch) for batch in files.batches(schema, labelled=True))
    """

    def __init__(self, paths: Name | Iterable[Name], **options: Any) -> None:
        several = [paths] if isinstance(paths, str | os.PathLike) else paths
        self.paths = [os.fspath(path) for path in several]
        self.options = Options(**options)
        if not self.paths:
            raise ValueError("Give at least one file.")
        if self.paths.count("-") > 1:
            raise ValueError("Standard input (-) can be given only once.")
        self.notices: list[str] = []
        self._scratch = ExitStack()
        self._readers: list[Reader] = []
        try:
            for path in self.paths:
                self._open(path)
        except BaseException:
            self.close()
            raise

    @property
    def columns(self) -> tuple[str, ...]:
        """The column names of the first file, without outer spaces."""
        return self._readers[0].columns

    @property
    def opener(self) -> Callable[[Iterable[Name]], "Files"]:
        """A function, which can be pickled, that opens other paths with these options."""
        return partial(Files, **asdict(self.options))

    def infer_schema(
        self,
        target: str,
        *,
        numeric: Sequence[str] = (),
        categorical: Sequence[str] = (),
        text: Sequence[str] = (),
        ignore: Sequence[str] = (),
        group: str | None = None,
        weight: str | None = None,
    ) -> Schema:
        """Return the schema of all the columns but `target`.

        A target that looks like a measurement is refused, unless it is listed in `categorical`.
        Names match exactly, else ignoring case and outer spaces. `Schema.target` is the name as
        the file spells it, and `Schema.reasons` says why columns were left out. The `group` and
        `weight` columns are among those, and labelled batches of the schema carry their values.
        """
        first = self._readers[0]
        check_header(first)
        target = self._spelled(target)
        declared = declared_kinds(
            self.columns, numeric=numeric, categorical=categorical, text=text, ignore=ignore
        )
        if target in declared and declared[target].kind is not Kind.CATEGORICAL:
            raise ValueError(
                f"{quoted(target)} is the target, so it cannot be {declared[target].kind}."
            )
        verdicts = declared | self._verdicts_on_roles(target, group, weight)
        self._check_first_rows(target)
        names = [name for name in self.columns if name != target]
        undeclared = [name for name in names if name not in verdicts]
        self._expect([*undeclared, target])
        missing_values = self.missing_values(names)
        check_target = target not in declared
        verdicts |= survey(self._readers, undeclared, target, check_target, missing_values)
        for reader in self._readers[1:]:
            if set(map(fold, reader.columns)) - set(map(fold, first.columns)):
                self.note(f"{reader.name}: left out the columns that {first.name} lacks.")
        in_order = [verdicts[name] for name in names]
        schema = build_schema(
            names, in_order, named=True, target=target, missing_values=missing_values
        )
        schema = replace(schema, declared=frozenset(declared))
        schema = screened(schema, lambda some: Stream(partial(self.batches, some, labelled=True)))
        return schema if group is None else as_grouped(schema)

    def missing_values(self, names: Sequence[str]) -> dict[str, tuple[MissingValue, ...]]:
        """Return the values that the option `missing` gives for each of these columns."""
        everywhere = []
        by_column = defaultdict(list)
        for given in self.options.missing or ():
            column, _, value = given.partition("=")
            if column and value:
                by_column[names[find_column(column, names)]].append(value)
            else:
                everywhere.append(given)
        own = {name: everywhere + values for name, values in by_column.items()}
        return declared_gaps(names, everywhere) | declared_gaps(names, own)

    def first_cells(self, names: Sequence[str], target: str) -> dict[str, Any]:
        """Return the first labelled cells of the named columns that are there and not empty."""
        present = set.intersection(*(set(map(fold, each.columns)) for each in self._readers))
        names = [name for name in names if fold(name) in present]
        if not names:
            return {}
        table, _ = first_rows(self._readers, names, target)
        found = {}
        for j, name in enumerate(names):
            _, values = trimmed(as_text(table[j]), MISSING_NUMBER)
            if len(values):
                found[name] = cast_numbers(table[j], self._readers[0].notation)
        return found

    def batches(
        self, schema: Schema, *, labelled: bool, progress: Progress | None = None
    ) -> Iterator[Batch]:
        """Yield the batches of a new pass over the rows: at least one, and none of them empty.

        Columns are matched by name; extra ones are skipped and ignored ones need not be there.
        With `labelled`, labels come from the column `schema.target` and rows without one are left
        out; otherwise every data row is there. `progress` is called with the share read, 0 to 1.
        """
        for batch, _ in self.batches_keeping(schema, (), labelled=labelled, progress=progress):
            yield batch

    def batches_keeping(
        self,
        schema: Schema,
        keep: Sequence[str],
        *,
        labelled: bool = False,
        progress: Progress | None = None,
    ) -> Iterator[tuple[Batch, dict[str, Any]]]:
        """Yield each of `batches` with its `keep` columns as untouched text, for `write_table`.

        The dict goes from the name, as the first file spells it, to an Arrow array of strings.
        """
        if labelled and schema.target is None:
            raise ValueError("The model does not know its label column. Name it with --target.")
        target = schema.target if labelled else None
        if schema.named:
            given = given_columns(self._readers[0], schema)
            self._expect([name for name in given if name not in schema.reasons])
        if target is not None:
            self._check_first_rows(target)
        keep = [name if name in schema.time_parts else self._spelled(name) for name in keep]
        schema = schema.also_missing(self.missing_values(schema.given_names))
        loaders = [Loader(reader, schema, target, keep) for reader in self._readers]
        total_bytes = sum(reader.size for reader in self._readers)
        finished_bytes = 0
        n_rows = 0
        for loader in loaders:
            reader = loader.reader
            n_unlabelled = 0
            for loaded in map_ahead(loader.load, reader.pieces(loader.wanted), len(loader.wanted)):
                batch = loaded.batch
                n_unlabelled += loaded.n_unlabelled
                self.note(*loaded.notices)
                if len(batch):
                    yield replace(batch, start=n_rows), loaded.kept
                n_rows += len(batch)
                if progress:
                    progress((finished_bytes + loaded.done * reader.size) / total_bytes)
            finished_bytes += reader.size
            self.note(*reader.notices)
            if n_unlabelled:
                rows = "1 row that has" if n_unlabelled == 1 else f"{n_unlabelled:,} rows that have"
                self.note(f"{reader.name}: left out {rows} no label in {quoted(target)}.")
        if not n_rows:
            raise no_rows(self._readers, target)

    def note(self, *notices: str) -> None:
        """Add to `notices` those that it does not have yet."""
        self.notices.extend(notice for notice in notices if notice not in self.notices)

    def close(self) -> None:
        """Remove the temporary copies of pipes, spreadsheets and JSON Lines."""
        self._scratch.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        if "-" in self.paths:
            raise ValueError("Standard input cannot be sent to another process. Give a file.")
        return self.opener, ([os.path.abspath(path) for path in self.paths],)

    def _open(self, given: str) -> None:
        """Add the reader of a file, or those of a folder."""
        if given == "-":
            name = "standard input"
        elif given.isprintable():
            name = given
        else:
            name = repr(given)
        for reader in open_readers(self._rereadable(given), name, self.options, self._temporary):
            self._readers.append(reader)
            self.note(*reader.notices)

    def _verdicts_on_roles(
        self, target: str, group: str | None, weight: str | None
    ) -> dict[str, Verdict]:
        """Return the verdicts that set aside the columns of groups and of weights."""
        roles = {target: "the target"}
        for role, given in ((GROUPS, group), (WEIGHTS, weight)):
            if given is None:
                continue
            name = self._spelled(given)
            if name in roles:
                raise ValueError(f"{quoted(name)} cannot be both {roles[name]} and {role}.")
            roles[name] = role
        return {name: Verdict(Kind.IGNORED, role) for name, role in roles.items() if name != target}

    def _expect(self, names: Sequence[str]) -> None:
        """Let JSON Lines have these columns, even if no record has their keys."""
        for reader in self._readers:
            if isinstance(reader, Records):
                reader.expect(names)
                self.note(*reader.notices)

    def _check_first_rows(self, target: str) -> None:
        """Refuse a text file whose first rows seem to continue its header."""
        for reader in self._readers:
            if isinstance(reader, Delimited):
                reader.check_first_rows(match_columns(reader, [target])[0])

    def _spelled(self, name: str) -> str:
        """Return a column's name as the first file spells it."""
        return self.columns[match_columns(self._readers[0], [name])[0]]

    def _rereadable(self, given: str) -> Path:
        """Return the file itself, or a copy of what a pipe holds."""
        if given != "-" and (Path(given).is_file() or Path(given).is_dir()):
            return Path(given).absolute()
        copy = self._temporary()
        with ExitStack() as stack:
            source = sys.stdin.buffer if given == "-" else stack.enter_context(open(given, "rb"))
            shutil.copyfileobj(source, stack.enter_context(copy.open("wb")))
        return copy

    def _temporary(self) -> Path:
        """Return a path for a scratch file, which `close` removes."""
        return Path(self._scratch.enter_context(TemporaryDirectory(prefix="posteriori-")), "table")
