"""Work that a cell cannot skip, done by the libraries alone. Its time bounds the ratio that we could reach."""

import sqlite3
from functools import partial
from pathlib import Path

import numpy as np
from matrix import Job, each, python

# As our command does, these skip garbage collection and the freeing of objects at exit.
_SCRIPT = "import gc, os, sys; gc.disable(); sys.path.append({!r}); import numba; {}; os._exit(0)"


def _floor(job):
    return job._replace(floor=True)


def _fresh_process(name, code):
    return _floor(python("-c", _SCRIPT.format(str(Path(__file__).parent), code), name=name))


def imports():
    return _fresh_process("importing Numba", "pass")


def imports_and_files(path):
    return _fresh_process("imports and reading", f"import scripts; scripts.read({path!r})")


def compiler():
    return _fresh_process("compiling one sum", "import numpy; numba.njit(lambda x: x.sum())(numpy.ones(3))")


def kernel_call(values_a_call):
    """Of a kernel that does nothing with its input, its state and three arrays of results."""
    import numba

    nothing, table = numba.njit(nogil=True)(lambda a, b, c, d, e: None), np.zeros((1, 1))
    job = each(partial(nothing, table, table, table, table), [table] * 1000, "an empty kernel")
    return _floor(job._replace(units=job.units * values_a_call))


def transforms(values):
    """There and back, along the last axis, at the next length that is fast."""
    import scipy.fft

    length = scipy.fft.next_fast_len(values.shape[-1], real=True)
    return _floor(Job(lambda: scipy.fft.irfft(scipy.fft.rfft(values, length), length), "two FFTs"))


def commit(on_disk):
    connection = sqlite3.connect("floor.db" if on_disk else ":memory:", isolation_level=None)
    connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS log (point)")

    def store(point):
        connection.execute("BEGIN IMMEDIATE")
        connection.execute("INSERT INTO log VALUES (?)", (point,))
        connection.commit()

    return _floor(each(store, [bytes(100)] * 1000, "a synced commit" if on_disk else "a commit"))
