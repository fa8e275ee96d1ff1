"""Default `times` and `rows` on the public labelled data, beside the matrix's scripts. It needs Linux."""

import os
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

from matrix import THREAD_POOLS, Cell, Job, race

os.environ.update(dict.fromkeys(THREAD_POOLS, "1"))
sys.path.append(str(Path(__file__).parents[1] / "quality"))

import numpy as np
import polars as pl
import scripts
from datasets import series_files, table_files
from report import print_table, run
from times_on_series import TRACKS

import anomaly

PERIOD, BUDGET, TARGET = 24, 0.2, 2.0


def jobs(verb, table):
    """The scripts take no holes, and no table whose columns are constant or dependent."""
    values = table.drop("timestamp", strict=False)
    yield Job(lambda: getattr(anomaly, verb)(table, value=values.columns, by=[]).table)
    plain = values.cast(pl.Float64).fill_null(0).to_numpy()
    if verb == "rows":
        plain = plain + np.random.default_rng(0).normal(size=plain.shape) * 1e-4 * (plain.std(axis=0) + 1)
    named = pl.DataFrame(plain, [f"sensor_{at}" for at in range(values.width)], orient="row")
    yield Job(partial(getattr(scripts, verb), named, "auto", PERIOD))


def main(data: Path, per_file: bool) -> None:
    files = [("times", track, file) for track in TRACKS for file, _ in series_files(data, track)]
    files += [("rows", "tables", file) for file in table_files(data)]
    ratios, rows = defaultdict(list), []
    for verb, track, file in files:
        with np.errstate(all="ignore"):
            ours, peer = race(Cell(file.name, jobs, (verb, file.table)), BUDGET)
        ratios[f"{verb}, {track}"].append(ratio := peer.seconds / ours.seconds)
        rows.append({"file": file.name, "rows": len(file.table), "ms": 1e3 * ours.seconds, "ratio": ratio})
    if per_file:
        print_table("Each file", rows)
    summaries = [
        {"data": name, "files": len(found), "at 2x": sum(ratio >= TARGET for ratio in found)}
        | {"lowest": min(found), "median": float(np.median(found)), "highest": max(found)}
        for name, found in ratios.items()
    ]
    print_table("The script's time over ours", summaries)


if __name__ == "__main__":
    run(main)
