"""Talking to the user: results on standard output, and everything else on standard error."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_UNSAFE_IN_TERMINAL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_PATIENCE = 1.0  # Seconds of work before a bar appears. Sooner, it would only flicker.


def result(*lines: str) -> None:
    """Print plain text on standard output."""
    for line in lines:
        print(_inert(line, sys.stdout))


def notice(*lines: str) -> None:
    """Print plain text on standard error."""
    for line in lines:
        print(_inert(line, sys.stderr), file=sys.stderr, flush=True)


@contextmanager
def progress(label: str, beside_results: bool = False) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share done. Long work on a terminal gets a bar.

    `beside_results` says that the work prints results, which a bar would garble on one terminal.
    """
    began = time.monotonic()
    bar = None
    wanted = sys.stderr.isatty() and not (beside_results and sys.stdout.isatty())

    def advance(share: float) -> None:
        nonlocal bar
        if wanted and bar is None and time.monotonic() - began >= _PATIENCE:
            bar = stack.enter_context(_bar(label))
        if bar is not None:
            bar.update(bar.task_ids[0], completed=share)

    with ExitStack() as stack:
        yield advance


def _bar(label: str) -> Any:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task(escape(label), total=1.0)
    return bar


def _inert(text: str, stream: Any) -> str:
    """Return text with escapes for control characters, and for any the stream cannot encode."""
    text = _UNSAFE_IN_TERMINAL.sub(lambda found: ascii(found[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
