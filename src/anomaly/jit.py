"""The one way that functions are compiled."""

import hashlib
import logging
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first call and cache on disk. No fastmath: results must not depend on the processor."""
    compiled = numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    # Numba stamps a kernel with its own file alone, so an upgrade would leave it the old code and constants of others.
    with suppress(AttributeError):
        compiled._cache._cache_file._source_stamp = _stamp(function.__module__)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile into each kernel that calls it, for helpers of the innermost loops."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


@cache
def _stamp(module: str) -> bytes:
    """A hash of a module's source, and of those of its package that it imports names from, and so on."""
    source, package = Path(sys.modules[module].__file__ or "").read_bytes(), module.partition(".")[0]
    imported = re.findall(rf"^from ({package}\.[\w.]+) import", source.decode(), re.MULTILINE)
    return hashlib.sha256(source + b"".join(map(_stamp, imported))).digest()


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause of a first run, once."""

    told = False

    def on_start(self, started: Any) -> None:
        if not self.told and started.data["dispatcher"].py_func.__module__.startswith("anomaly."):
            self.told = True
            logging.getLogger("anomaly").warning("anomaly: compiling for this machine; later runs skip this")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
