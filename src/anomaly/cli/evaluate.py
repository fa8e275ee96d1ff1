"""The `evaluate` verb."""

from argparse import Namespace

from anomaly.analysis.compare import compare
from anomaly.cli.files import read_options, source
from anomaly.cli.progress import showing_progress
from anomaly.text import printable

_OPTIONS = ("time", "value", "by", "alpha", "baseline", "period", "timezone", "anomalous", "question")


def evaluate(arguments: Namespace) -> None:
    if arguments.question == "rows" and arguments.time is None:
        arguments.date_order = "either"
    options = {flag: value for flag in _OPTIONS if (value := getattr(arguments, flag)) is not None}
    data = source(arguments.file)
    with showing_progress():
        table, notes = compare(data, arguments.label, read=read_options(arguments), **options)
    print(*map(printable, notes), sep="\n", end="\n\n")
    lines = [table.columns, *(list(map(_cell, row)) for row in table.iter_rows())]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for method, *figures in lines:
        print("  ".join([method.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]).rstrip())


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
