import os
import subprocess
import sys

import pytest

KERNEL = """
from anomaly.jit import kernel
from product.parts import offsets
from product.parts.factors import FACTOR

@kernel
def scaled(value):
    return FACTOR * value + offsets.OFFSET
"""
OUTER = """
from anomaly.jit import kernel
from product.user import scaled

@kernel
def doubled(value):
    return 2 * scaled(value)
"""
CALL = """
import sys
from product.user import scaled
print(scaled({}), sum(scaled.stats.cache_hits.values()), "numba.np.arraymath" in sys.modules)
"""


@pytest.fixture
def parts(tmp_path):
    parts = tmp_path / "product" / "parts"
    parts.mkdir(parents=True)
    for name, text in {"../__init__": "", "__init__": "", "factors": "FACTOR = 1", "offsets": "OFFSET = 0"}.items():
        (parts / f"{name}.py").write_text(text)
    (parts.parent / "user.py").write_text(KERNEL)
    return parts


def start(parts, value, before="", **environment):
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "NUMBA_CACHE_DIR": ""} | environment
    command = [sys.executable, "-c", before + CALL.format(value)]
    return subprocess.Popen(command, cwd=parts.parents[1], env=environment, stdout=subprocess.PIPE, text=True)


def call(parts, value, before="", **environment):
    """The result, the number of cache hits, and whether the compiler was loaded."""
    return start(parts, value, before, **environment).communicate()[0].strip()


def test_a_kernel_loads_without_the_compiler_until_a_module_that_it_imports_changes(parts):
    assert [call(parts, 3), call(parts, 3)] == ["3 0 True", "3 1 False"]
    (parts / "factors.py").write_text("FACTOR = 2")
    assert call(parts, 3) == "6 0 True"
    (parts / "offsets.py").write_text("OFFSET = 1")
    assert call(parts, 3) == "7 0 True"


def test_a_new_kernel_takes_in_one_that_was_loaded_and_then_runs_without_it(parts):
    outer = parts.parent / "outer.py"
    outer.write_text(OUTER)
    first = "from product.outer import doubled, scaled; print(doubled(4), len(scaled._twin.stats.cache_hits), end=' ')"
    assert call(parts, 3, first) == "8 0 3 0 True"
    outer.write_text(OUTER.replace("2 *", "20 *"))
    assert [call(parts, 3, first), call(parts, 3, first)] == ["80 1 3 1 True", "80 0 3 1 False"]


def test_signatures_compiled_at_once_stay_apart_and_a_damaged_one_is_compiled_again(parts):
    for process in [start(parts, 3), start(parts, 0.5)]:
        process.communicate()
    assert [call(parts, 3), call(parts, 0.5)] == ["3 1 False", "0.5 1 False"]
    for file in parts.parent.glob("__pycache__/*"):
        file.write_bytes(file.read_bytes()[:-100])
    assert call(parts, 3) == "3 0 True"


def test_the_runtime_is_compiled_once_and_the_one_from_disk_frees_arrays(parts, tmp_path):
    (parts.parent / "user.py").write_text(KERNEL.replace("FACTOR * value", "FACTOR * value.copy().sum()"))
    spy = (
        "import atexit, numpy; from numba.core.runtime import nrtdynmod as n, rtsys; made = n.create_nrt_module;"
        "n.create_nrt_module = lambda context: print('runtime', end=' ') or made(context);"
        "atexit.register(lambda: print(*rtsys.get_allocation_stats()[:2]))"
    )
    settings = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_NRT_STATS": "1"}
    runs = [call(parts, f"numpy.ones(3, {kind})", spy, **settings).split() for kind in ("int", "int", "'f8'")]
    assert [run[:-2] for run in runs] == [["runtime", "3", "0", "True"], ["3", "1", "False"], ["3.0", "0", "True"]]
    assert all(made == freed != "0" for *_, made, freed in runs)


def test_a_kernel_runs_where_no_folder_can_be_written(parts):
    a_file = parts.parent / "__pycache__"
    a_file.touch()
    assert call(parts, 3, XDG_CACHE_HOME=str(a_file), HOME=str(a_file)) == "3 0 True"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_kernel_runs_on_a_full_disk_and_leaves_no_part_of_a_file(parts):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert call(parts, 3, limit) == "3 0 True"
    assert not list(parts.parent.glob("__pycache__/*"))
