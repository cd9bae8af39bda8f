"""Numba's compiler, less the work that kernels do not need.

This takes about a quarter off the time to compile, and the kernels run as fast as with all of it.
"""

import gc
from typing import Any

from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

# They serve closures and whole-array expressions, and kernels have neither.
_UNUSED_PASSES = (InlineClosureLikes, NopythonRewrites)


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A kernel's LLVM code. Numba would optimise it three times over; here it is once in full."""

    def _optimize_functions(self, module: Any) -> None:
        """Tidy each function before the steps are inlined. Without this, some loops are slower."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager(opt=1)
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _StepLibrary(_KernelLibrary):
    """A step's LLVM code. It is optimised and made machine code only as a part of its kernels."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(Compiler):  # type: ignore[misc]
    """The way from a kernel's bytecode to machine code."""

    library_type = _KernelLibrary

    def define_pipelines(self) -> list[Any]:
        name = self.state.func_id.func_qualname
        self.state.library = self.library_type(self.state.targetctx.codegen(), name)
        self.state.library.enable_object_caching()
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (kind, job) for kind, job in pipeline.passes if kind not in _UNUSED_PASSES
        ]
        pipeline.finalize()
        return [pipeline]


class _StepCompiler(KernelCompiler):
    """The way from a step's bytecode to LLVM code."""

    library_type = _StepLibrary

    def compile_extra(self, function: Any) -> Any:
        self.state.flags.no_compile = True
        compiled = super().compile_extra(function)
        # Callers look a function up by its entry point, which must be a built-in function. A step
        # has none, so a method of a new list serves as a unique key. It is never called.
        key = [None].copy
        self.state.targetctx.insert_user_function(key, compiled.fndesc, [compiled.library])
        return compiled._replace(entry_point=key)


class Step(CPUDispatcher):  # type: ignore[misc]
    """A function that only kernels and other steps can call."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options, pipeline_class=_StepCompiler)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Compile once for all integers, where Numba would compile again for each constant."""
        return super().get_call_template([types.unliteral(each) for each in arguments], keywords)


def compile_quickly(dispatcher: Any, argument_types: tuple[Any, ...]) -> None:
    """Compile a kernel with no search for garbage meanwhile, which takes a tenth of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        dispatcher.compile(argument_types)
    finally:
        if was_enabled:
            gc.enable()


# CPython keeps its frames in blocks of 16 kB, and maps and unmaps one whenever calls cross into it.
# The compiler's deep recursion does that about 50,000 times in a first run. A frame of just over
# 1 MB makes CPython take a block of 2 MB, whose other half then holds all the calls below.
compile_quickly.__code__ = compile_quickly.__code__.replace(co_stacksize=2**20 // 8)
