"""The `batch` verb."""

import math
import sys
from argparse import Namespace

import polars as pl

from anomaly.analysis.batch import score_table
from anomaly.cli.files import table_from
from anomaly.cli.output import note
from anomaly.live.points import as_number
from anomaly.text import printable


def batch(arguments: Namespace) -> None:
    margin = as_number(arguments.margin)
    if arguments.margin is not None and (margin is None or not math.isfinite(margin)):
        note(f"--margin {arguments.margin} is not a number, and is ignored")
        margin = None
    table = table_from(arguments.file or arguments.path, arguments)
    numbers, decisions, flagged = score_table(table, margin)
    if ignored := table.drop(numbers.columns).columns:
        note(f"not scored, because they hold no numbers: {printable(', '.join(ignored))}")
    scores = pl.DataFrame({"score": decisions(slice(None))}).with_row_index()
    print(scores.write_csv(include_header=False, separator="\t"), end="", flush=True)
    print(f"anomalies: {len(flagged)} of {len(scores)}", file=sys.stderr)
