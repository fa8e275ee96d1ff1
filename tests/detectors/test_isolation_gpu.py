import logging
import os
import re
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from anomaly.detectors.isolation import engine as isolation_engine
from anomaly.detectors.isolation import scores as isolation_scores
from anomaly.detectors.isolation.engine import Gpu, describe_engine, seconds_saved
from anomaly.detectors.isolation.scores import score_rows
from anomaly.detectors.isolation.trees import grow_trees

CHECKS = """
import os
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import patch
import numpy as np
from numba import cuda
from anomaly import IsolationForest
from anomaly.detectors.isolation import gpu as isolation_gpu
from anomaly.detectors.isolation.engine import describe_engine, gpu
from anomaly.detectors.isolation.trees import grow_trees
from anomaly.detectors.isolation.scores import score_rows

def check(name, job):
    os.environ["ANOMALY_GPU"] = "0"
    expected, before = job(), gpu.jobs_done
    os.environ["ANOMALY_GPU"] = "always"
    print(name, job().tobytes() == expected.tobytes(), gpu.jobs_done - before, sep=",")

random = np.random.default_rng(0)
rows = random.normal(size=(401, 4)) * [1, 1e-41, 1e30, 0]
rows[random.random(rows.shape) < 0.1] = np.nan
rows[50:80] = rows[50]
trees = grow_trees(rows, 7, 256, 0)
cuts = trees.nodes["cut"][trees.nodes["feature"] == 0][:20]
edges = np.concatenate([cuts, np.nextafter(cuts, np.inf), [np.inf, -np.inf, -0.0, np.nan]])
check("float64", lambda: score_rows(trees, rows))
check("float32", lambda: score_rows(trees, rows[:130].astype(np.float32)))
check("on the cuts", lambda: score_rows(trees, np.repeat(edges[:, None], 4, axis=1)))
check("first trees of strided rows", lambda: score_rows(trees, rows[::20], n_trees=3))
check("one leaf", lambda: score_rows(grow_trees(rows[:1, :1], 2, 256, 0), rows[:1, :1]))
check("offset", lambda: np.float64(IsolationForest(5, contamination=0.1).fit(rows[:40]).offset_))

memory = SimpleNamespace(get_memory_info=lambda: SimpleNamespace(free=4000))
with patch.object(cuda, "current_context", lambda: memory):
    with patch.object(cuda, "device_array", wraps=cuda.device_array) as allocate:
        check("more than fits", lambda: score_rows(trees, rows[:110]))
assert 0 < sum(8 * np.prod(call.args[0]) for call in allocate.call_args_list) <= 4000
assert describe_engine().startswith("cuda (")
with ThreadPoolExecutor(1) as pool:
    check("another thread", lambda: pool.submit(score_rows, trees, rows[:20]).result())

honest = isolation_gpu.total_lengths
isolation_gpu.total_lengths = lambda *arguments: honest(*arguments) + 2.0**-18
check("wrong sums", lambda: score_rows(trees, rows[:20]))
"""

COMPILED = """
from types import SimpleNamespace
import numba
from numba import cuda
from numba.cuda import dispatcher
from anomaly.detectors.isolation.gpu import sum_lengths
from anomaly.detectors.isolation.nodes import NODE

# Device functions are compiled for the current device, and there is none.
dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=(9, 0))
for cell in (numba.float32, numba.float64):
    forest = numba.from_dtype(NODE)[::1], numba.uint32[::1], numba.float64[::1], numba.int64
    signature = *forest, cell[:, ::1], numba.float64[:, ::1], numba.float64[::1]
    print(cuda.compile_ptx(sum_lengths.py_func, signature, cc=(9, 0))[0])
"""

SMALL_JOBS = """
import sys
import numpy as np
from anomaly import IsolationForest
from anomaly.detectors.isolation import engine as isolation_engine

isolation_engine._has_extra = lambda: True
rows = np.random.default_rng(0).normal(size=(20_000, 4))
IsolationForest(contamination=0.1).fit_predict(rows)
print([name for name in sys.modules if name.startswith(("numba.cuda", "cuda.")) or name.endswith("isolation_gpu")])
"""


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in ("ANOMALY_GPU", "NUMBA_ENABLE_CUDASIM"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def gpu(monkeypatch):
    """A fresh choice of engine, with the extra seemingly installed."""
    fresh = Gpu()
    monkeypatch.setattr(isolation_scores, "gpu", fresh)
    monkeypatch.setattr(isolation_engine, "_has_extra", lambda: True)
    return fresh


def python(script, **environment):
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def gpu_lines(caplog):
    return [message for _, level, message in caplog.record_tuples if "GPU" in message and level == logging.WARNING]


@pytest.mark.parametrize("device", ["simulated", "real"])
def test_the_gpu_gives_the_bits_of_the_cpu_and_wrong_sums_are_caught(device):
    if device == "real" and not (engine := describe_engine()).startswith("cuda"):
        pytest.skip(f"needs a GPU; the engine is {engine}")
    done = python(CHECKS, NUMBA_ENABLE_CUDASIM=str(int(device == "simulated")))
    *sound, faulty = done.stdout.splitlines()
    assert [line.partition(",")[2] for line in sound] == ["True,1"] * 8, done.stdout + done.stderr
    assert faulty == "wrong sums,True,0"
    assert done.stderr.count("GPU failed") == done.stderr.count("its scores differ") == 1


@pytest.mark.skipif(not find_spec("numba_cuda"), reason="needs the extra gpu, though no device")
def test_the_kernel_compiles_to_ptx_that_only_widens_compares_and_adds_floats():
    ptx = python(COMPILED).stdout
    assert ptx.count(".entry") == 2
    operations = set(re.findall(r"^\s+(?:@\S+ )?([a-z]+)\.[\w.]*f(?:32|64)\b", ptx, re.MULTILINE))
    assert {"add", "setp"} <= operations <= {"add", "setp", "selp", "cvt", "ld", "st", "mov"}
    assert not re.search(r"\.ftz|add\.[\w.]*f32|cvt\.\w+\.f32\.f64", ptx)


def test_small_jobs_never_import_cuda():
    assert python(SMALL_JOBS).stdout == "[]\n"


def test_only_long_walks_are_expected_to_be_faster_on_a_gpu():
    assert seconds_saved(200_000, 200_000 * 128, 300, swept=True, threads=2) > 0
    assert seconds_saved(1000, 1000 * 128, 100, swept=False, threads=1) < 0
    assert seconds_saved(200_000, 200_000 * 8000, 100, swept=True, threads=2) < 0
    assert seconds_saved(200_000, 200_000 * 128, 300, swept=True, threads=64) < 0


def test_the_gpu_starts_once_the_savings_would_have_repaid_it(gpu):
    part = 0.4 * isolation_engine._GPU_START
    savings = [part, -100.0, part, part, 1e-3, -1e-3]
    assert [gpu.attempt(lambda: "gpu", saving) for saving in savings] == [None, None, None, "gpu", "gpu", None]


def test_a_job_that_pays_reaches_the_gpu_unasked(gpu, monkeypatch):
    monkeypatch.setattr(isolation_engine, "_GPU_START", 1e-3)
    monkeypatch.setattr(isolation_scores, "_score_on_gpu", lambda trees, rows: np.full(len(rows), -1.0))
    rows = np.random.default_rng(0).normal(size=(50_000, 2))
    trees = grow_trees(rows, 300, 256, 0)
    assert (score_rows(trees, rows, threads=1) == -1).all()
    assert (score_rows(trees, rows[:100], threads=1) > 0).all()


@pytest.mark.parametrize(("name", "value"), [("ANOMALY_GPU", "0"), ("NUMBA_ENABLE_CUDASIM", "1")])
def test_the_largest_job_stays_on_the_cpu_when_the_gpu_is_off_or_simulated(gpu, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert gpu.attempt(lambda: "gpu", 1e9) is None
    assert re.fullmatch(r"cpu \(.*ANOMALY_GPU=.*\)", describe_engine())


def test_a_job_does_not_wait_for_a_busy_gpu(gpu):
    assert gpu.attempt(lambda: [gpu.attempt(lambda: "gpu", 1e9)], 1e9) == [None]


def test_a_failure_is_logged_on_one_line_and_the_cpu_takes_over(gpu, monkeypatch, caplog):
    def fail(trees, rows):
        raise MemoryError("out of\n\nmemory")

    rows = np.random.default_rng(0).normal(size=(50, 2))
    trees = grow_trees(rows, 5, 256, 0)
    expected = score_rows(trees, rows)
    monkeypatch.setenv("ANOMALY_GPU", "always")
    monkeypatch.setattr(isolation_scores, "_score_on_gpu", fail)
    assert score_rows(trees, rows[:0]).shape == (0,)
    assert not gpu_lines(caplog)
    for _ in range(2):
        assert np.array_equal(score_rows(trees, rows), expected)
    assert gpu_lines(caplog) == ["anomaly: scoring on the CPU, as the GPU failed: out of memory"]


def test_a_missing_extra_is_mentioned_only_to_those_who_ask_for_the_gpu(gpu, monkeypatch, caplog):
    monkeypatch.setattr(isolation_engine, "_has_extra", lambda: False)
    assert (gpu.attempt(lambda: "gpu", 1e9), gpu_lines(caplog)) == (None, [])
    monkeypatch.setenv("ANOMALY_GPU", "always")
    assert gpu.attempt(lambda: "gpu", 0.0) is None
    assert ["[gpu]" in line for line in gpu_lines(caplog)] == [True]
    assert re.fullmatch(r"cpu \(.*\[gpu\].*\)", describe_engine())
