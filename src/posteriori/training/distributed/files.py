"""Files on a cluster: each is one task, for a worker that opens it by the same path."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
            if _is_stream(path):
                raise ValueError(f"Workers cannot read the stream {path!r}. Save it as a file.")
        self._client = client
        self._files = files
        self._paths = [os.path.abspath(path) for path in files.paths]
        self._open = files.opener

    def together(self, work: Callable[[Files], T]) -> T:
        """Return `work` of all the files as one table, done by one worker."""
        future = self._client.compute(self._task(shared(work), self._paths))
        return cast(T, self._result_of(future))

    def each(self, work: Callable[[Files], T]) -> Iterator[T]:
        """Yield `work` of each file that has rows, in order. Only a few results wait at a time."""
        # Two files a thread keep the workers busy while the client writes a result.
        most_waiting = 2 * sum(self._client.nthreads().values())
        job = self._client.persist(shared(work))
        waiting = deque[Any]()
        for path in self._paths:
            waiting.append(self._client.compute(self._task(job, [path], skip_empty=True)))
            yield from self._oldest_results(waiting, leaving=most_waiting)
        yield from self._oldest_results(waiting, leaving=0)

    def _oldest_results(self, waiting: deque[Any], leaving: int) -> Iterator[Any]:
        """Take tasks off the queue until only so many are left, and yield what they found."""
        while len(waiting) > leaving:
            result = self._result_of(waiting.popleft())
            if result is not None:
                yield result

    def reduce(self, work: Callable[[int, Files], Any], combine: Callable[[T, T], T]) -> T | None:
        """Return `work` of each file and its number, combined as a tree."""
        job = shared(work)
        leaves = [
            self._task(task(partial, job, number), [path], skip_empty=True)
            for number, path in enumerate(self._paths)
        ]
        total = as_tree(partial(_combine_noted, combine), leaves)
        return cast(T | None, self._result_of(self._client.compute(total)))

    def _task(self, work: Any, paths: list[str], skip_empty: bool = False) -> Any:
        """Return the task that opens these files on a worker, and does the work on them."""
        return task(_on_files, work, partial(self._open, paths), skip_empty)

    def _result_of(self, future: Any) -> Any:
        """Wait for a task, pass on its notices and return its result."""
        result, notices = future.result()
        self._files.note(*notices)
        return result


class RemoteRows:
    """The labelled rows of remote files, as a `Source`."""

    def __init__(self, files: RemoteFiles, schema: Schema) -> None:
        self._files = files
        self._schema = schema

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
        check_cluster(client, wait_for_worker=True)
        try:
            yield RemoteFiles(client, files)
        except (CancelledError, KilledWorker) as error:
            raise ConnectionError(f"The cluster could not finish the work: {error}") from None


def _is_stream(path: str) -> bool:
    """Return whether the path is standard input, a pipe or a device, and so not the workers'."""
    if path == "-" or path.startswith("/dev/"):
        return True
    return not (os.path.isfile(path) or os.path.isdir(path))


def _on_files(
    work: Callable[[Files], T], open_files: Callable[[], Files], skip_empty: bool
) -> Noted[T]:
    """Open the files on a worker, and return `work` of them with the notices of reading."""
    with open_files() as files:
        try:
            return work(files), files.notices
        except NoRowsError:
            if not skip_empty:
                raise
            return None, files.notices


def _combine_noted(combine: Callable[[T, T], T], first: Noted[T], second: Noted[T]) -> Noted[T]:
    first_result, first_notices = first
    second_result, second_notices = second
    return fold(combine, first_result, second_result), first_notices + second_notices


def _summarise(
    summarise: Callable[[Batch], T],
    combine: Callable[[T, T], T],
    schema: Schema,
    number: int,
    files: Files,
) -> T | None:
    """Return the summary of the labelled rows of the file with this number."""
    return summarise_all(summarise, combine, files.batches(schema, labelled=True), number * STRIDE)
