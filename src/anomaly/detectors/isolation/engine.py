"""Chooses where a forest scores in bulk. Nothing here loads Numba or CUDA until the GPU is wanted."""

import logging
import os
from collections.abc import Callable
from importlib.util import find_spec
from threading import Lock
from typing import TypeVar

Result = TypeVar("Result")

# Seconds. A walk is one row down one tree. The CPU's are measured on one core, and the GPU's on an H100 and an H200.
_CPU_SWEEP = 1.4e-9
_CPU_WALK = 4.7e-9
_GPU_START = 1.5  # to import CUDA, open the device and compile
_GPU_CALL = 2e-3
_GPU_BYTE = 1.4e-10
_GPU_ROW = 5e-9
_GPU_WALK = 5e-11  # three times the measurement, for smaller cards

_NO_EXTRA = "the extra `gpu` is not installed; add it with pip install '.[gpu]' in the source folder"


def seconds_saved(n_rows: int, n_bytes: int, n_trees: int, swept: bool, threads: int) -> float:
    """An estimate of how much sooner a GPU that has been started would finish than the CPU. Often negative."""
    on_cpu = n_rows * n_trees * (_CPU_SWEEP if swept else _CPU_WALK) / threads
    return on_cpu - (_GPU_CALL + n_bytes * _GPU_BYTE + n_rows * (_GPU_ROW + n_trees * _GPU_WALK))


class Gpu:
    """Decides which jobs the GPU gets, and gives it no more after a failure."""

    def __init__(self) -> None:
        self.jobs_done = 0
        self._savings = 0.0
        self._given_up = False
        self._busy = Lock()

    def attempt(self, job: Callable[[], Result], saving: float) -> Result | None:
        """The result of `job`, which uses the GPU to save `saving` seconds; or None, to leave it to the CPU."""
        setting = _setting()
        if setting == "0" or (saving <= 0 and setting != "always"):
            return None
        # No thread waits for another's job, which may be the slow first one.
        if not self._busy.acquire(blocking=False):
            return None
        try:
            if self._given_up or not (setting == "always" or self._pays(saving)):
                return None
            _require_cuda()
            result = job()
            self.jobs_done += 1
            return result
        except Exception as error:  # drivers and compilers raise errors of every kind
            self._given_up = True
            logging.getLogger("anomaly").warning("anomaly: scoring on the CPU, as the GPU failed: %s", _brief(error))
            return None
        finally:
            self._busy.release()

    def _pays(self, saving: float) -> bool:
        """Savings add up, so that work which comes in parts repays the start as one large job would."""
        self._savings += saving
        return self._savings >= _GPU_START and _has_extra() and not _simulated()


gpu = Gpu()


def describe_engine() -> str:
    """The engine that a large job would get. With the extra installed, this tries the device."""
    setting = _setting()
    if setting == "0":
        return "cpu (ANOMALY_GPU=0)"
    if _simulated():
        return "cuda (simulator)" if setting == "always" else "cpu (the CUDA simulator needs ANOMALY_GPU=always)"
    try:
        _require_cuda()
        from anomaly.detectors.isolation.gpu import device_name

        return f"cuda ({device_name()})" + ("" if setting == "always" else " for large jobs, else cpu")
    except Exception as error:
        return f"cpu ({_brief(error)})"


def _setting() -> str:
    return os.environ.get("ANOMALY_GPU", "")


def _has_extra() -> bool:
    return find_spec("numba_cuda") is not None


def _simulated() -> bool:
    return os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"


def _require_cuda() -> None:
    if not (_simulated() or _has_extra()):
        raise ImportError(_NO_EXTRA)


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:200].rstrip(" :.") or type(error).__name__
