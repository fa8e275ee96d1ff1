"""Numba's compiler, less the work that changes nothing in the code that runs. That is a quarter of a first run."""

import gc
from typing import Any

from llvmlite import binding as llvm  # type: ignore[import-untyped]
from numba.core import codegen, compiler

_WRAPPERS = ("_ZN7cpython", "cfunc.")


class _Bodies(llvm.ModuleRef):  # type: ignore[misc]
    @property
    def functions(self) -> list[Any]:
        return [each for each in super().functions if not each.is_declaration and not each.name.startswith(_WRAPPERS)]


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """Numba would also build a pipeline for each mere declaration, and optimise the wrapper twice."""
        module.__class__ = _Bodies
        super()._optimize_functions(module)

    def _finalize_final_module(self) -> None:
        """Without a wrapper only compiled code can call it, and that takes in the bitcode. It needs no machine code."""
        functions = list(self.get_defined_functions())
        if not any(function.name.startswith(_WRAPPERS) for function in functions):
            self._finalized = True
            self._get_module_for_linking()  # keeps a copy
            for function in functions:
                function.linkage = "available_externally"
        super()._finalize_final_module()


class LeanCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        """The changes also hold for what is compiled on the way, and Numba's lock keeps other threads' compiles out."""
        generator, collecting = self.state.targetctx.codegen(), gc.isenabled()
        usual, generator._library_class = generator._library_class, _Library
        gc.disable()  # or it walks the compiler's many objects again and again
        try:
            return super().compile_extra(function)
        finally:
            generator._library_class = usual
            if collecting:
                gc.enable()
