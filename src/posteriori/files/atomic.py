"""Writing a file so that a failure leaves the previous one whole."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty temporary file that replaces `path` on success and is removed on failure.

    An existing file keeps its permissions, and a symbolic link keeps pointing at the result. A
    device or a pipe cannot be replaced, so it is yielded itself. Raises `OSError`, naming `path`.

    >>> with replacing("notes.txt") as temporary:  # doctest: +SKIP
    ...     temporary.write_text("done")
    """
    given = Path(path)
    if given.is_dir():
        raise IsADirectoryError(errno.EISDIR, "This is a folder; give a file name", str(given))
    if given.exists() and (not given.is_file() or names_a_descriptor(given)):
        yield given
        return
    target = given.resolve()
    _check_writable(given, target.parent)
    # The name is cut short so that, with its additions, it stays within a file system's limit.
    temporary = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")
    temporary.touch(exist_ok=False)
    try:
        mode_source = target if target.exists() else temporary
        mode = mode_source.stat().st_mode
        # Set before writing, so private contents are never readable, and again afterwards,
        # because some writers put a new file in the temporary's place.
        shutil.copymode(mode_source, temporary)
        yield temporary
        temporary.chmod(mode)
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _check_writable(given: Path, folder: Path) -> None:
    if not folder.is_dir():
        message = f"The folder {str(folder)!r} does not exist; create it first"
        raise FileNotFoundError(errno.ENOENT, message, str(given))
    is_read_only = given.exists() and not os.access(given, os.W_OK)
    if is_read_only or not os.access(folder, os.W_OK):
        raise PermissionError(errno.EACCES, "No permission to write here", str(given))


def names_a_descriptor(path: str | Path) -> bool:
    """Return whether a path is one such as /dev/stdout, which may resolve to an ordinary file."""
    return os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
