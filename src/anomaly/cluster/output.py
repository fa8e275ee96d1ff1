"""A result's table, which lies in pieces in the scratch folder, as a Dask frame or as Parquet files."""

import os
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import polars as pl

from anomaly.cluster.connection import each
from anomaly.cluster.scratch import Slip, remove_folder
from anomaly.errors import InputError
from anomaly.stats.arrays import Integers
from anomaly.tables.cells import first_line
from anomaly.tables.write import FORMATS


class Pieces(NamedTuple):
    partitions: list[list[Slip]]
    """For each partition, tables whose last column numbers their rows."""
    nullable: list[str]
    """The columns that hold a null in some partition."""

    def to_dask(self, example: pl.DataFrame) -> Any:
        from dask.dataframe import from_map

        meta = to_pandas(example.clear(), None, self.nullable)
        inputs = [_Hand(slips, self.nullable) for slips in self.partitions]
        return from_map(_as_pandas, inputs, meta=meta)  # type: ignore[no-untyped-call]

    def write(self, folder: str | PathLike[str]) -> None:
        """Write every file, or none."""
        check_folder(Path(folder))
        target = Path(folder).resolve()
        draft, digits = target.with_name(f".{uuid4().hex}.part"), max(len(str(len(self.partitions))), 5)
        try:
            draft.mkdir()
            paths = (draft / f"part-{number:0{digits}}.parquet" for number in range(len(self.partitions)))
            each(partial(_write, folder), zip(self.partitions, paths, strict=True))
            draft.replace(target)
        except OSError as error:
            raise InputError(f"{folder}: cannot write the folder: {error.strerror}") from None
        finally:
            remove_folder(draft)


class _Hand:
    """Not a list or a tuple, which Dask would search for tasks."""

    def __init__(self, slips: list[Slip], nullable: list[str]) -> None:
        self.slips, self.nullable = slips, nullable


def check_folder(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder}: a cluster writes a folder of Parquet files, which must be new or empty")
    if (ending := folder.suffix.lower()) in (*FORMATS, ".gz") and ending != ".parquet":
        raise InputError(f"{folder}: a cluster writes a folder of Parquet files, not a {ending} file")
    if not folder.parent.is_dir():
        raise InputError(f"{folder}: the folder {str(folder.parent)!r} does not exist")
    if os.path.ismount(target := folder.resolve()) or not os.access(target.parent, os.W_OK):
        raise InputError(f"{folder}: cannot be written beside its place and then renamed: choose another folder")


def to_pandas(table: pl.DataFrame, rows: Integers | None, nullable: list[str]) -> Any:
    """Whole numbers and booleans that are `nullable` get the pandas type that is, whether or not these are null."""
    frame = table.to_pandas()
    for column in table:
        if column.name in nullable and (column.dtype.is_integer() or column.dtype == pl.Boolean):
            kind = "boolean" if column.dtype == pl.Boolean else str(column.dtype)
            frame[column.name] = column.to_pandas(use_pyarrow_extension_array=True).astype(kind)
    return frame if rows is None else frame.set_axis(rows)


def _in_order(slips: list[Slip]) -> tuple[pl.DataFrame, Integers]:
    table = pl.concat([slip.read() for slip in slips])
    table = table.sort(table.columns[-1])
    return table.drop(table.columns[-1]), table.to_series(-1).to_numpy()


def _as_pandas(hand: _Hand) -> Any:
    return to_pandas(*_in_order(hand.slips), hand.nullable)


def _write(folder: object, task: tuple[list[Slip], Path]) -> None:
    slips, path = task
    try:
        _in_order(slips)[0].write_parquet(path)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{folder}: a worker cannot write there: {first_line(error)}") from None
