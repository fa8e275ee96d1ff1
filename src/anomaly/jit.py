"""The one way that functions are compiled."""

import logging
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.registry import CPUDispatcher
from numba.extending import register_jitable

from anomaly.compiler import LeanCompiler
from anomaly.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS = {"nopython": True, "nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy"}


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """Python calls this one. Other kernels call its twin, which needs no wrapper and no machine code of its own."""

    @cached_property
    def _twin(self) -> Any:
        twin = CPUDispatcher(self.py_func, {}, _OPTIONS | {"no_cpython_wrapper": True}, LeanCompiler)
        twin._cache = KernelCache(self.py_func, "part")
        return twin

    @property
    def _numba_type_(self) -> Any:
        return self._twin._numba_type_

    def _compilation_chain_init_hook(self) -> None:
        """Kernels take plain arrays and numbers, so loading one need not search all packages for Numba's extensions."""


def kernel(function: Function) -> Function:
    """Compile on first call and cache on disk. No fastmath: results must not depend on the processor."""
    compiled = _Kernel(function, {}, _OPTIONS, LeanCompiler)
    compiled._cache = KernelCache(function, "kernel")
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile into each kernel that calls it, for helpers of the innermost loops."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


def kernel_or_plain(function: Function) -> Function:
    """Compiled for the kernels that call it, and left plain for Python, where it is not worth a compile."""
    return cast(Function, register_jitable(error_model="numpy")(function))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause of a first run, once."""

    told = False

    def on_start(self, started: Any) -> None:
        if not self.told and str(started.data["dispatcher"].py_func.__module__).startswith("anomaly."):
            self.told = True
            logging.getLogger("anomaly").warning("anomaly: compiling for this machine; later runs skip this")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
