"""Files on a cluster: each is one task, for a worker that opens it by the same path."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar, cast

from posteriori.files.survey import NoRowsError
from posteriori.files.table import Files
from posteriori.tables.batch import Batch
from posteriori.tables.schema import Schema

try:
    from distributed import CancelledError, Client, KilledWorker

    from posteriori.training.distributed.tree import (
        STRIDE,
        as_tree,
        fold,
        shared,
        summarise_all,
        task,
    )
    from posteriori.training.distributed.versions import check_cluster
except ModuleNotFoundError as error:
    raise ImportError(
        'A cluster needs the dask extra. In a checkout of posteriori: pip install ".[dask]"'
    ) from error

T = TypeVar("T")
Noted = tuple[T | None, list[str]]  # A result, None for no rows, and the notices of reading.


class RemoteFiles:
    """The work on `files`, done by the client's workers. Their notices join `files.notices`."""

    def __init__(self, client: Any, files: Files) -> None:
        for path in files.paths:
            if (
                path == "-"
                or not (os.path.isfile(path) or os.path.isdir(path))
                or path.startswith("/dev/")
            ):
                raise ValueError(f"Workers cannot read the stream {path!r}. Save it as a file.")
        self._client, self._files = client, files
        self._paths = [os.path.abspath(path) for path in files.paths]
        self._open = files.opener

    def together(self, work: Callable[[Files], T]) -> T:
        """`work` on all the files as one table, on one worker."""
        return cast(T, self._noted(self._client.compute(self._task(shared(work), self._paths))))

    def each(self, work: Callable[[Files], T]) -> Iterator[T]:
        """`work` on each file that has rows, in order. Only a few results wait at a time."""
        ahead, pending = 2 * sum(self._client.nthreads().values()), deque[Any]()
        job = self._client.persist(shared(work))
        for number, path in enumerate(self._paths, 1):
            pending.append(self._client.compute(self._task(job, [path], skip_empty=True)))
            while len(pending) > (ahead if number < len(self._paths) else 0):
                if (result := self._noted(pending.popleft())) is not None:
                    yield result

    def reduce(self, work: Callable[[int, Files], Any], combine: Callable[[T, T], T]) -> T | None:
        """`work` on each file and its number, combined as a tree."""
        job = shared(work)
        leaves = [
            self._task(task(partial, job, number), [path], skip_empty=True)
            for number, path in enumerate(self._paths)
        ]
        total = as_tree(partial(_both, combine), leaves)
        return cast(T | None, self._noted(self._client.compute(total)))

    def _task(self, work: Any, paths: list[str], skip_empty: bool = False) -> Any:
        return task(_on_files, work, partial(self._open, paths), skip_empty)

    def _noted(self, future: Any) -> Any:
        result, notices = future.result()
        self._files.note(*notices)
        return result


class RemoteRows:
    """The labelled rows of remote files, as a `Source`."""

    def __init__(self, files: RemoteFiles, schema: Schema) -> None:
        self._files, self._schema = files, schema

    def reduce(self, summarise: Callable[[Batch], T], combine: Callable[[T, T], T]) -> T:
        found = self._files.reduce(partial(_summarise, summarise, combine, self._schema), combine)
        if found is None:
            raise ValueError(f"No file has a row with a label in {self._schema.target!r}.")
        return found


@contextmanager
def connect(address: str, files: Files) -> Iterator[RemoteFiles]:
    """Join a running scheduler. Trouble with the cluster is raised as `ConnectionError`."""
    if not address.strip():
        raise ValueError("The scheduler's address is empty. Give one such as tcp://host:8786.")
    try:
        client = Client(address, set_as_default=False)
    except OSError:
        raise ConnectionError(
            f"No Dask scheduler answers at {address}. Check the address, and that it is running."
        ) from None
    with client:
        check_cluster(client)
        try:
            yield RemoteFiles(client, files)
        except (CancelledError, KilledWorker) as error:
            raise ConnectionError(f"The cluster could not finish the work: {error}") from None


def _on_files(work: Callable[[Files], T], open_files: Callable[[], Files], skip: bool) -> Noted[T]:
    with open_files() as files, suppress(*[NoRowsError] * skip):
        return work(files), files.notices
    return None, files.notices


def _both(combine: Callable[[T, T], T], first: Noted[T], second: Noted[T]) -> Noted[T]:
    return fold(combine, first[0], second[0]), first[1] + second[1]


def _summarise(
    summarise: Callable[[Batch], T],
    combine: Callable[[T, T], T],
    schema: Schema,
    number: int,
    files: Files,
) -> T | None:
    return summarise_all(summarise, combine, files.batches(schema, labelled=True), number * STRIDE)
