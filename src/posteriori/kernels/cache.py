"""Keeping compiled kernels on disk, in Numba's usual folders.

Numba's own cache ignores a folder that it cannot write to, so it would not use the kernels built
into a read-only image. It also watches only a kernel's own file, and would miss a change to a step.
"""

import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from inspect import getfile
from pathlib import Path
from typing import Any
from uuid import uuid4

import numba
from numba.core import caching, serialize
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys


def _sources_digest() -> str:
    """Return a hash of the kernels' source files, as they are on disk now."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


_DIGEST_AT_IMPORT = _sources_digest()


class KernelCache:
    """One kernel's file, whose name reflects everything that its machine code depends on.

    `context` is Numba's target context. `folder` is where the kernel was last loaded or saved.
    """

    def __init__(self, function: Callable[..., Any], context: Any) -> None:
        processor = context.codegen().magic_tuple()
        build = (_DIGEST_AT_IMPORT, numba.__version__, sys.implementation.cache_tag, processor)
        build_hash = sha256(repr(build).encode()).hexdigest()[:16]
        self._name = f"{Path(getfile(function)).stem}.{function.__name__}.{build_hash}.nbc"
        self._context = context
        # After an upgrade under a running process, the code in memory may be of either version.
        upgraded = _sources_digest() != _DIGEST_AT_IMPORT
        self._folders = [] if upgraded else _cache_folders(function)
        self.folder: Path | None = None

    def load(self) -> Any:
        """Return Numba's record of the compiled kernel, or None if no folder has a sound one."""
        rtsys.initialize(self._context)  # Kernels call into Numba's memory allocator.
        for folder in self._folders:
            with suppress(Exception):  # Unpickling a damaged file can raise anything.
                parts = pickle.loads((folder / self._name).read_bytes())
                compiled = CompileResult._rebuild(self._context, *parts)
                self.folder = folder
                return compiled
        return None

    def save(self, compiled: Any) -> None:
        """Write the compiled kernel to the first folder that takes it, if any does."""
        contents = serialize.dumps(compiled._reduce())
        for folder in self._folders:
            with suppress(OSError):
                _write_whole(folder / self._name, contents)
                self.folder = folder
                return


def _cache_folders(function: Callable[..., Any]) -> list[Path]:
    """Return the folders to look in and to save in, in order of preference."""

    def folder_of(locator: Any) -> Path:
        return Path(locator(function, getfile(function)).get_cache_path())

    beside_package = folder_of(caching.InTreeCacheLocator)
    if not numba.config.CACHE_DIR:
        return [beside_package, folder_of(caching.UserWideCacheLocator)]
    chosen = folder_of(caching.UserProvidedCacheLocator)
    if os.access(beside_package.parent, os.W_OK):
        return [chosen]
    # Read-only images often point NUMBA_CACHE_DIR at an empty folder, for other libraries' sake.
    return [chosen, beside_package]


def _write_whole(path: Path, contents: bytes) -> None:
    """Write a file under another name first, so that no other process sees a part of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(f".{uuid4().hex}.tmp")
    try:
        unfinished.write_bytes(contents)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
