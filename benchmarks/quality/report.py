"""The command line and the tables that the parts share."""

import argparse
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from datasets import MissingDataError

Part = Callable[[Path, bool], None]


def run(*parts: Part) -> None:
    """Each part takes the data folder, and whether to print every file. One that lacks its data is skipped."""
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    folder = os.environ.get("ANOMALY_DATA") or None
    parser.add_argument("data", nargs="?", type=Path, default=folder, help="a folder (default: $ANOMALY_DATA)")
    parser.add_argument("--per-file", action="store_true", help="print each file's figures too")
    arguments = parser.parse_args()
    if arguments.data is None:
        parser.error("name the data folder or a clone of NAB, or set ANOMALY_DATA; see docs/quality.md")
    skipped = 0
    for part in parts:
        start = time.process_time()
        try:
            part(arguments.data, arguments.per_file)
            print(f"({time.process_time() - start:.0f} s of CPU)\n", flush=True)
        except MissingDataError as error:
            print(f"Skipped: {error}\n", file=sys.stderr)
            skipped += 1
    sys.exit(skipped == len(parts))


def print_table(title: str, rows: Sequence[dict[str, object]], digits: int = 3) -> None:
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, *([_cell(row.get(name), digits) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print(title)
    for first, *rest in lines:
        print("", first.ljust(widths[0]), *map(str.rjust, rest, widths[1:]), sep="  ")


def mean_row(rows: Sequence[dict[str, object]], **first_cells: object) -> dict[str, object]:
    """The mean of each column that has a figure in every row."""
    figures = [name for name in rows[0] if all(isinstance(row.get(name), float) for row in rows)]
    return first_cells | {name: sum(row[name] for row in rows) / len(rows) for name in figures}


def _cell(value: object, digits: int) -> str:
    return "-" if value is None else f"{value:.{digits}f}" if isinstance(value, float) else str(value)
