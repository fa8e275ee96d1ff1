"""Generated inputs."""

from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

STEPS = {12: "1mo", 24: "1h", 288: "5m"}
START = 1_700_000_000


def seasonal(count: int, length: int, period: int) -> np.ndarray:
    """A series in each row: a season, a slow walk, noise, and a spike in every 700 values or so."""
    random = np.random.default_rng(0)
    walk, noise = random.normal(size=(2, count, length))
    wave = np.sin(np.arange(length) * 2 * np.pi / period + random.uniform(0, 6, (count, 1)))
    return 200 + 10 * wave + walk.cumsum(axis=1) / period + 2 * noise + 25 * (random.random(walk.shape) < 1 / 700)


def cloud(rows: int, columns: int) -> np.ndarray:
    """Correlated columns, with a few rows far out."""
    random = np.random.default_rng(0)
    normal = random.normal(size=(rows, columns)) + random.normal(size=(rows, 1))
    return normal * np.where(random.random((rows, 1)) < 0.002, 4, 1)


def frame(series: int, length: int, columns: int, period: int) -> pl.DataFrame:
    """A long table of `key` (for many series), `time` and values. With a period of 0, rows in no order and no time."""
    values = seasonal(series * columns, length, period).reshape(columns, -1) if period else cloud(length, columns).T
    table = pl.DataFrame({f"sensor_{column}": row.round(4) for column, row in enumerate(values)})
    keys, ticks = np.divmod(np.arange(series * length), length)
    if period:
        times = pl.datetime_range(datetime(2003, 1, 1), datetime(2023, 1, 1), STEPS[period], eager=True)
        table.insert_column(0, times.gather(ticks).cast(pl.Date if period == 12 else pl.Datetime).alias("time"))
    if series > 1:
        table.insert_column(0, pl.Series("key", [f"shop-{key}" for key in range(series)]).gather(keys))
    return table


def ragged_frame(series: int, length: int, columns: int, period: int) -> pl.DataFrame:
    """Each series has a length of its own, from a twentieth of `length` on."""
    lengths = np.random.default_rng(0).integers(length // 20, length, series, endpoint=True)
    return frame(series, length, columns, period).filter((np.arange(length) < lengths[:, None]).ravel())


def write_as_spreadsheet(path: str, *shape: int) -> None:
    """As one saves CSV in Germany."""
    options = {"separator": ";", "decimal_comma": True, "datetime_format": "%d.%m.%Y %H:%M"}
    frame(*shape).write_csv(path, include_bom=True, line_terminator="\r\n", **options)


def write_frame(path: str, *shape: int) -> None:
    form = Path(path).suffix[1:]
    getattr(frame(*shape), "write_" + {"xlsx": "excel", "jsonl": "ndjson"}.get(form, form))(path)


def points(count: int, first: int, columns: int) -> list[dict[str, float]]:
    """One point a minute, so that the five windows differ and the forests can share no trees."""
    rows = np.random.default_rng(first).normal(size=(count, columns)).round(4).tolist()
    names = [f"sensor_{column}" for column in range(columns)]
    return [{"timestamp": START + 60 * at, **dict(zip(names, row, strict=True))} for at, row in enumerate(rows, first)]
