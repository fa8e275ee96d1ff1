"""Compiled kernels on disk, in the folder that Numba chooses. This stands in for Numba's own cache, which:

- stamps a kernel with its own file alone, so an upgrade would leave it the old code and constants of others;
- writes an index and numbered files apart, so processes that compile at once can load each other's signatures;
- raises errors where the disk is full or no folder can be written;
- loads the whole compiler and compiles its runtime before the first kernel, and with each loads the modules and bitcode
  that only a compile needs, which takes longer than most commands' work.
"""

import hashlib
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding as llvm  # type: ignore[import-untyped]
from numba.core import caching, serialize
from numba.core.runtime import nrtdynmod, rtsys


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """A file for each signature and processor, replaced whole. One that is stale or damaged is a miss."""

    def __init__(self, function: Callable[..., Any], ending: str) -> None:
        self._function, self._ending = function, ending
        self._stamp = numba.__version__.encode() + _source_stamp(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        _start_runtime(context)
        if (kept := self.read(signature, context.codegen())) is None:
            return None
        (*heading, (machine_code, bitcode)), function, *rest = kept
        context.codegen()._engine._defined_symbols.update((function.mangled_name, function.llvm_cpython_wrapper_name))
        compiled = self._home.rebuild(context, ((*heading, (machine_code, _no_bitcode())), function, *rest))
        assert compiled.library._get_module_for_linking  # which Numba calls as it compiles a caller of this kernel
        compiled.library._get_module_for_linking = cache(partial(llvm.parse_bitcode, bitcode))
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._home is None or not self._home.check_cachable(compiled):
            return
        *reduced, environments = self._home.reduce(compiled)
        self.write(signature, compiled.codegen, (*reduced, [each for each in environments if each.consts]))

    def read(self, signature: Any, codegen: Any) -> Any:
        try:
            content = self._path(signature, codegen).read_bytes() if self._home else b""
        except OSError:
            return None
        seal, code = content[:32], content[32:]
        return pickle.loads(code) if seal == self._seal(code) else None

    def write(self, signature: Any, codegen: Any, kept: Any) -> None:
        if self._home is None:
            return
        code, path = serialize.dumps(kept), self._path(signature, codegen)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        try:
            draft.write_bytes(self._seal(code) + code)
            draft.replace(path)
        except OSError:
            with suppress(OSError):
                draft.unlink()

    @cached_property
    def _home(self) -> Any:
        try:
            return caching.CompileResultCacheImpl(self._function)
        except RuntimeError:  # no folder can be written
            return None

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = hashlib.sha256(repr((signature, codegen.magic_tuple())).encode()).hexdigest()[:16]
        return Path(self._home.locator.get_cache_path(), f"{self._home.filename_base}.{key}.{self._ending}")

    def _seal(self, code: bytes) -> bytes:
        return hashlib.sha256(self._stamp + code).digest()


@cache
def _start_runtime(context: Any) -> None:
    """Under Numba's lock, which keeps other threads' compiles out."""
    usual, nrtdynmod.compile_nrt_functions = nrtdynmod.compile_nrt_functions, _runtime
    try:
        rtsys.initialize(context)
    finally:
        nrtdynmod.compile_nrt_functions = usual


def _runtime(context: Any) -> Any:
    """The functions that count references, which Numba would compile afresh in each process."""
    disk, codegen = KernelCache(_runtime, "kernel"), context.codegen()
    if (kept := disk.read((), codegen)) is not None:
        return codegen.unserialize_library(kept)
    module, library = nrtdynmod.create_nrt_module(context)
    library.enable_object_caching()
    library.add_ir_module(module)
    disk.write((), codegen, library.serialize_using_object_code())
    return library


@cache
def _no_bitcode() -> bytes:
    return bytes(llvm.parse_assembly("").as_bitcode())


@cache
def _source_stamp(module: str) -> bytes:
    """A hash of a module's source, and of those of its package that it imports, and so on."""
    source, package = Path(sys.modules[module].__file__ or "").read_bytes(), module.partition(".")[0]
    imports = re.findall(rf"^from ({package}\.[\w.]+) import (.*)", source.decode(), re.MULTILINE)
    modules = [name for home, names in imports for name in (home, *(f"{home}.{each}" for each in names.split(", ")))]
    return hashlib.sha256(source + b"".join(_source_stamp(name) for name in modules if name in sys.modules)).digest()
