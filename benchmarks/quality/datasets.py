"""Finding and reading the labelled data."""

import json
import zlib
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl


class MissingDataError(Exception):
    """The data folder lacks what a part needs."""


class Labelled(NamedTuple):
    name: str
    table: pl.DataFrame
    labels: np.ndarray

    @property
    def held_out(self) -> bool:
        return is_held_out(self.name)


def is_held_out(name: str) -> bool:
    """A third of the files, which the defaults are not chosen on."""
    return zlib.crc32(name.encode()) % 3 == 0


def nab_files(data: Path, prefix: str = "") -> Iterator[Labelled]:
    """`data` is a clone of NAB, or has one as nab/. A row is anomalous if its time lies in a window."""
    index = locate(data, "nab/labels/combined_windows.json", "labels/combined_windows.json")
    for name, windows in sorted(json.loads(index.read_text()).items()):
        if name.startswith(prefix):
            path = locate(index.parents[1], f"data/{name}", f"data/{name}.gz")
            table = pl.read_csv(path, schema={"timestamp": pl.Datetime, "value": pl.Float64})
            labels = np.zeros(len(table), bool)
            for window in windows:
                labels |= table["timestamp"].is_between(*map(datetime.fromisoformat, window)).to_numpy()
            yield Labelled(name, table, labels)


def series_files(data: Path, track: str) -> Iterator[tuple[Labelled, dict]]:
    """Each file of a track, with its row of the index."""
    index = locate(data, "series/index.csv")
    for entry in pl.read_csv(index, infer_schema_length=None).filter(track=track).iter_rows(named=True):
        yield _labelled(locate(index.parent, entry["file"]), entry["file"]), entry


def table_files(data: Path) -> Iterator[Labelled]:
    for path in sorted(locate(data, "tables").glob("*.csv*")):
        yield _labelled(path, path.name)


def locate(folder: Path, *places: str) -> Path:
    for place in places:
        if (folder / place).exists():
            return folder / place
    raise MissingDataError(f"{folder} has no {' or '.join(places)}")


def _labelled(path: Path, name: str) -> Labelled:
    table = pl.read_csv(path, infer_schema_length=None, try_parse_dates=True)
    return Labelled(name, table.drop("label"), table["label"].to_numpy() == 1)
