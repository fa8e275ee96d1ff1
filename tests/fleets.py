"""A table of many series in no order, and a comparison of its result on a cluster with that of one process."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal


def fleet(count: int = 12) -> pl.DataFrame:
    """Weekly waves of unequal lengths that all jump on one day; one is flat, one short, and one has negative values."""
    rng, tables = np.random.default_rng(5), []
    for shop in range(count):
        days = np.arange(115 if shop == 1 else 2 * (shop % 9), 120)
        sales = 8 + 5 * np.sin(days * 2 * np.pi / 7) + rng.normal(size=len(days)) + 40 * (days == 100)
        sales = np.full(len(days), 3.0) if shop == 7 else np.abs(sales) - 20 * (shop == 5)
        sales[rng.random(len(days)) < 0.02] = np.nan
        dates = [None if rng.random() < 0.01 else date(2025, 1, 1) + timedelta(int(day)) for day in days]
        names = pl.Series([f"s{shop}" if shop else None] * len(days), dtype=pl.String)
        tables.append(pl.DataFrame({"shop": names, "day": dates, "sales": sales}, nan_to_null=True))
    table = pl.concat(tables)
    return table[rng.permutation(len(table))]


def write_parts(table: pl.DataFrame, folder: Path, count: int = 3) -> Path:
    """Numbered so that only the natural order of the names is right."""
    folder.mkdir()
    for number, part in enumerate(table.iter_slices(-(-len(table) // count))):
        part.write_parquet(folder / f"part.{99 + number}.parquet")
    return folder


def assert_same(spread, alone, folder: Path) -> None:
    assert spread.notes == alone.notes
    assert spread.summary() == alone.summary()
    spread.write(folder)
    assert_frame_equal(pl.read_parquet(folder), alone.table, rel_tol=1e-9, abs_tol=0)
    assert_frame_equal(spread.anomalies, alone.anomalies, rel_tol=1e-9, abs_tol=0)
