"""Compiling kernels: on first use, once for all inputs, and cached on disk where possible."""

import warnings
from collections.abc import Callable
from functools import cache, update_wrapper
from inspect import signature
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import NDArray

from posteriori.kernels.cache import KernelCache
from posteriori.kernels.pipeline import KernelCompiler, Step, compile_quickly

F = TypeVar("F", bound=Callable[..., Any])
Array: TypeAlias = NDArray[Any] | Any  # NumPy's own hints give Any for most arithmetic.

# A kernel's annotations are its one compiled signature. Writable arrays convert to read-only
# ones and contiguous to strided, so no input triggers a second compilation.
Rows = Annotated[Array, types.Array(types.float64, 2, "A", readonly=True)]
Codes = Annotated[Array, types.Array(types.int64, 2, "A", readonly=True)]
Indices = Annotated[Array, types.Array(types.int64, 1, "C", readonly=True)]
ShortIndices = Annotated[Array, types.Array(types.int32, 1, "C", readonly=True)]
Vector = Annotated[Array, types.Array(types.float64, 1, "C", readonly=True)]
Matrix = Annotated[Array, types.Array(types.float64, 2, "C", readonly=True)]
Stack = Annotated[Array, types.Array(types.float64, 3, "C", readonly=True)]
OutIndices = Annotated[Array, types.int64[::1]]
OutCodes = Annotated[Array, types.int64[:, ::1]]
OutVector = Annotated[Array, types.float64[::1]]
OutMatrix = Annotated[Array, types.float64[:, ::1]]
OutStack = Annotated[Array, types.float64[:, :, ::1]]

UNWEIGHTED = np.empty(0)  # In place of weights, where every row counts once.

# Numba tests every signed index for being negative. In an inner loop, an unsigned one spares that.
unsigned: Any = np.uintp

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}

# No blanket fastmath: missing cells need NaN and impossible classes need infinity.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

_announce: Callable[[], None] | None = None


class CompilerDisabledError(RuntimeError):
    """Numba has been told not to compile."""


class Kernel:
    """A function that is loaded from the cache, or else compiled, when it is first called."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._compiled: Any = None
        self.folder: Path | None = None  # Where its machine code is kept, once that is known.
        update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        if self._compiled is None:
            self.prepare()
        return self._compiled(*arguments)

    def prepare(self) -> None:
        """Load the kernel or compile it, unless that is done already."""
        if numba.config.DISABLE_JIT:
            raise CompilerDisabledError(
                "NUMBA_DISABLE_JIT is set, but posteriori's kernels use vector instructions and "
                "cannot run as plain Python. Unset it, or set it to 0."
            )
        with global_compiler_lock:
            if self._compiled is None:
                self._load_or_compile()

    def _load_or_compile(self) -> None:
        dispatcher = numba.njit(pipeline_class=KernelCompiler, **_OPTIONS)(self._function)
        saved = KernelCache(self._function, dispatcher.targetctx)
        if compiled := saved.load():
            dispatcher.add_overload(compiled)
        else:
            _announce_once()
            argument_types = _argument_types(self._function)
            compile_quickly(dispatcher, argument_types)
            saved.save(dispatcher.overloads[argument_types])
        dispatcher.disable_compile()
        self._compiled = dispatcher
        self.folder = saved.folder
        if saved.folder is None:
            _warn_unsaved()


def _argument_types(function: Callable[..., Any]) -> tuple[Any, ...]:
    """Return the Numba type that each parameter's annotation stands for."""
    hints = [parameter.annotation for parameter in signature(function).parameters.values()]
    return tuple(_SCALARS.get(hint) or hint.__metadata__[0] for hint in hints)


def kernel(function: F) -> F:
    """Make a function an entry point from Python. It releases the GIL and checks no bounds."""
    return cast(F, Kernel(function))


def step(function: F) -> F:
    """Make a function a part of the kernels that call it.

    It cannot allocate, which spares threads the shared reference counts.
    """
    options = {"nopython": True, "no_cpython_wrapper": True, "forceinline": True, "_nrt": False}
    return cast(F, Step(function, options | _OPTIONS))


def as_rows(numbers: Any) -> Array:
    """Return a block of numbers as kernels take it, copied only when its type differs."""
    rows = np.asarray(numbers, np.float64)
    return rows if rows.flags.aligned else rows.copy()


def on_first_compile(announce: Callable[[], None]) -> None:
    """Have `announce` called once, when a kernel is next missing from the cache."""
    global _announce
    _announce = announce


def _announce_once() -> None:
    global _announce
    if _announce is not None:
        _announce()
    _announce = None


@cache  # Once in a process, and not for every kernel.
def _warn_unsaved() -> None:
    warnings.warn(
        "posteriori's compiled kernels could not be saved, so every start compiles them again. "
        "Run `posteriori warm-up` while the install can be written to, or set NUMBA_CACHE_DIR to "
        "a folder that can.",
        stacklevel=1,
    )
