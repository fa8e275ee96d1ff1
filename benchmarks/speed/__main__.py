"""The benchmark matrix: every feature, interface and shape, beside its fastest peer. It needs Linux."""

import argparse
import os
import sys
import tempfile
import traceback
from contextlib import chdir
from importlib import import_module
from pathlib import Path

import table
from matrix import CELLS, in_process, race, use_threads

PARTS = ["detectors", "analyses", "live", "upkeep", "machine"]
PAGE = Path(__file__).resolve().parents[2] / "docs/performance.md"
BUDGET = 0.6

parser = argparse.ArgumentParser(prog="python benchmarks/speed", description=__doc__)
parser.add_argument("features", nargs="*", metavar="FEATURE", help="the start of a feature's name; by default all")
parser.add_argument("--only", action="append", default=[], metavar="TEXT", help="that the cell's label must hold")
parser.add_argument("--quick", action="store_true", help="the first shape of each feature, and the fewest rounds")
parser.add_argument("--list", action="store_true", help="name the cells, and run none")
parser.add_argument("--write", action="store_true", help=f"put each row into {PAGE.name} as it finishes")
options = parser.parse_args()

# Without cached bytecode, imports take several times as long as they do for users.
sys.dont_write_bytecode = False
for name in [name for name in os.environ if name.startswith(("ANOMALY_", "PYTHONDONTWRITEBYTECODE"))]:
    del os.environ[name]
os.environ["ANOMALY_GPU"] = "0"
use_threads(1)
for part in PARTS:
    import_module(part)
import_module("anomaly").qn([1.0, 2.0, 4.0])  # starts Numba once, for all the forks

labels, failed = [cell.label for cell in CELLS], False
print(table.HEADER)
with tempfile.TemporaryDirectory() as folder, chdir(folder):
    for cell in CELLS:
        named = cell.label.lower().startswith(tuple(map(str.lower, options.features)) or "")
        if not named or not all(text in cell.label for text in options.only) or (options.quick and not cell.first):
            continue
        if options.list:
            print(f"| {cell.label} |")
            continue
        try:
            row = table.row(cell, in_process(race, cell, 0 if options.quick else BUDGET))
        except Exception:
            traceback.print_exc()
            row, failed = f"| {cell.label} | **failed** | | | | | |", True
        print(row, flush=True)
        if options.write:
            PAGE.write_text(table.with_row(PAGE.read_text(), row, labels))
sys.exit(failed)
