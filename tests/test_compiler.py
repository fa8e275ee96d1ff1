import gc
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

from anomaly.jit import kernel


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def test_a_kernel_and_the_parts_of_numba_that_it_took_in_still_serve_other_callers():
    def count(n):
        return np.ones(n, np.int16).cumsum()[-1]

    inner = kernel(count)
    assert kernel(lambda n: 2 * inner(n))(5) == 10
    assert [inner(5), numba.njit(count)(5), numba.njit(lambda n: inner(n))(5)] == [5, 5, 5]
    assert numba.cfunc("int64(int64)")(lambda n: inner(n)).ctypes(5) == 5


@pytest.mark.parametrize("collecting", [False, True])
def test_a_failed_compile_leaves_the_collector_and_numba_as_they_were(collecting):
    failing = kernel(lambda n: n.no_such_thing)
    usual = failing.targetctx.codegen()._library_class
    (gc.enable if collecting else gc.disable)()
    try:
        with pytest.raises(TypingError):
            failing(1)
        assert (gc.isenabled(), failing.targetctx.codegen()._library_class) == (collecting, usual)
    finally:
        gc.enable()


def test_a_users_own_function_compiles_although_it_has_no_module():
    code = "import anomaly.jit, numba; space = {}; exec('f = lambda x: x + 1', space); print(numba.njit(space['f'])(1))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "2\n"
