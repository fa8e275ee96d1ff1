"""Numba's compiler, less the work that it would do twice or for nothing."""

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

    def _optimize_final_module(self) -> None:
        if not self._is_part():
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        if self._is_part():
            self._finalized = True
            self._get_module_for_linking()  # keeps a copy
            for function in self.get_defined_functions():
                function.linkage = "available_externally"  # which gets no machine code
        super()._finalize_final_module()

    def _is_part(self) -> bool:
        """With no wrapper only compiled code can call it. That takes in its bitcode, and optimises the whole."""
        return not any(function.name.startswith(_WRAPPERS) for function in self.get_defined_functions())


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

    # Python maps and unmaps memory at each call that crosses the end of a small block of frames. A huge frame gets a
    # large block, with room for all the calls below it.
    compile_extra.__code__ = compile_extra.__code__.replace(co_stacksize=1 << 16)
