import os
import platform
import subprocess
import sys

import pytest

SCRIPT = """
import numba, numpy as np
from anomaly.stats.lanes.powers import exp2
from anomaly.stats.lanes.vectors import fused, lane, load
compiled = numba.njit(lambda x: lane(fused(exp2(load(x, 0, 8)), load(x, 0, 8), load(x, 0, 8)), 3))
print(round(compiled(np.arange(8.0)), 6), "fma" in compiled.inspect_asm(compiled.signatures[0]))
"""


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="others all have fused multiply-add")
def test_a_processor_with_no_fused_multiply_add_does_not_imitate_it():
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], env=generic, text=True).split() == ["27.0", "False"]
