"""Run every speed benchmark, or those named: python benchmarks/speed [NAME ...]."""

import importlib
import os
import sys

BENCHMARKS = [
    "forest",
    "gpu",
    "cut_forest",
    "companions",
    "spectral",
    "stl",
    "hampel",
    "features",
    "density",
    "ets",
    "analyses",
    "series",
    "watch",
    "live",
    "service",
    "incidents",
    "operating",
    "dashboard",
    "commands",
]

for pool in ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ.setdefault(pool, "1")
for name in sys.argv[1:] or BENCHMARKS:
    importlib.import_module(name).main()
    print(flush=True)
