"""Peak memory and time of `anomaly series` on 100,000 series of 200 points, reading the file included."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from datetime import date
from pathlib import Path

SERIES, POINTS = 100_000, 200
FILES = ("long.parquet", "long.csv", "wide.csv", "by_time.csv")


def write_files(folder: Path) -> None:
    import numpy as np
    import polars as pl

    sales = np.random.default_rng(0).normal(100, 1, (SERIES, POINTS)) + 3 * np.sin(np.arange(POINTS) * np.pi / 6)
    months = pl.date_range(date(2000, 1, 1), date(2030, 1, 1), "1mo", eager=True)[:POINTS]
    items = pl.Series("item", [f"warehouse-item-{number:06d}" for number in range(SERIES)])
    rows, columns = np.divmod(np.arange(sales.size), POINTS)
    long = pl.DataFrame({"item": items.gather(rows), "month": months.gather(columns), "sales": sales.ravel()})
    long.write_parquet(folder / "long.parquet")
    long.write_csv(folder / "long.csv")
    long.sort("month", maintain_order=True).write_csv(folder / "by_time.csv")
    pl.DataFrame(sales, schema=list(map(str, months))).insert_column(0, items).write_csv(folder / "wide.csv")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # A child inherits the peak of its parent, so this process must stay small.
        writer = multiprocessing.get_context("fork").Process(target=write_files, args=(folder,))
        writer.start()
        writer.join()
        print(f"anomaly series, {SERIES:,} series of {POINTS} points, writing the table and the report.")
        outputs = ["-o", str(folder / "found.parquet"), "--plot", str(folder / "report.html")]
        for path in (folder / file for file in FILES):
            command = [sys.executable, "-m", "anomaly", "series", str(path), *outputs]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
                _, status, usage = os.wait4(process.pid, 0)
            if status:
                raise SystemExit(f"the command failed on {path.name}")
            peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
            print(
                f"{path.name:<14}{path.stat().st_size / 1e6:>6.0f} MB{peak / 1e9:>7.2f} GB at peak"
                f"{usage.ru_utime + usage.ru_stime:>7.1f} s of CPU"
                f"   report {(folder / 'report.html').stat().st_size / 1e6:.1f} MB",
                flush=True,
            )
