"""The verbs that judge a file."""

from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, cast

from anomaly.analysis import progress
from anomaly.analysis.result import Result
from anomaly.cli.files import read_options, source
from anomaly.cli.progress import showing_progress
from anomaly.errors import SettingError
from anomaly.filters import OTHER_COLUMNS
from anomaly.tables.write import check_output, check_writable, write_table
from anomaly.text import printable

_SHARED = ("time", "value", "by", "method", "alpha", "tail")
_FILTERS = ("direction", "min_deviation")
_SEASONS = ("period", "timezone")
_FOUND_ANOMALY = 3  # 1 is an error, and 2 a wrong use


def times(arguments: Namespace) -> None:
    from anomaly.analysis.times import times

    _run(times, arguments, (*_FILTERS, *_SEASONS, "baseline", "window", "robust"))


def rows(arguments: Namespace) -> None:
    from anomaly.analysis.rows import rows

    if arguments.time is None:
        arguments.date_order = "either"
    _run(rows, arguments, (*_FILTERS, "baseline"))


def series(arguments: Namespace) -> None:
    from anomaly.analysis.series import series

    _run(series, arguments, (*_SEASONS, "bandwidth", "components"))


def watch(arguments: Namespace) -> None:
    from anomaly.analysis.watch import watch

    result = _run(watch, arguments, (*_FILTERS, *_SEASONS, "min_history", "refit_every", "since"))
    if arguments.fail_on_anomaly and result.findings.table["anomaly"].any():
        raise SystemExit(_FOUND_ANOMALY)


def _run(analyse: Callable[..., Any], arguments: Namespace, own_flags: tuple[str, ...]) -> Result:
    address = getattr(arguments, "cluster", None)
    _check_outputs(arguments, on_cluster=address is not None)
    options = {flag: value for flag in (*_SHARED, *own_flags) if (value := getattr(arguments, flag)) is not None}
    if "direction" in options:
        options["direction"] = _by_column(options["direction"], str)
    if "min_deviation" in options:
        options["min_deviation"] = _by_column(options["min_deviation"], _number)
    with ExitStack() as stack:
        if address is not None:
            analyse = _on_cluster(analyse, address, arguments, stack)
        data = source(arguments.file)
        stack.enter_context(showing_progress())
        result = analyse(data, read=read_options(arguments), **options)
        if arguments.output:
            progress.report("writing the table", 0.93)
            write = partial(write_table, result.findings.table) if address is None else result.write
            write(arguments.output)
        if arguments.plot:
            progress.report("drawing", 0.96)
            name = "standard input" if arguments.file == "-" else Path(arguments.file).name
            result.report(arguments.plot, title=f"Unusual {result.findings.subject} in {name}")
    print(*map(printable, result.notes), sep="\n", end="\n\n" if result.notes else "")
    print(*result.summary(arguments.top), sep="\n")
    return cast(Result, result)


def _on_cluster(
    analyse: Callable[..., Any], address: str, arguments: Namespace, stack: ExitStack
) -> Callable[..., Any]:
    from anomaly.cluster.connection import connected, require_extra

    require_extra()
    from anomaly.cluster.output import check_folder
    from anomaly.cluster.run import on_cluster

    if arguments.file == "-":
        raise SettingError("a cluster reads Parquet files, and not standard input")
    if arguments.output:
        check_folder(arguments.output)
    stack.enter_context(connected(address))
    return partial(on_cluster, analyse)


def _by_column(texts: list[str], convert: Callable[[str], object]) -> dict[str, object]:
    """From `COLUMN=VALUE`, or a bare value for the other columns."""
    return {name or OTHER_COLUMNS: convert(value) for name, _, value in (text.rpartition("=") for text in texts)}


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise SettingError(f"--min-deviation takes a number, or COLUMN=number; got {text!r}") from None


def _check_outputs(arguments: Namespace, *, on_cluster: bool) -> None:
    """Before any long work."""
    if arguments.top < 0:
        raise SettingError(f"--top must be 0 or more; got {arguments.top}")
    if arguments.output and not on_cluster:
        check_output(arguments.output)
    if arguments.plot:
        if arguments.plot.suffix.lower() not in (".html", ".htm"):
            raise SettingError(f"--plot {arguments.plot}: the name must end in .html")
        check_writable(arguments.plot)
    for output in (arguments.output, arguments.plot):
        if output and output.exists() and Path(arguments.file).exists() and output.samefile(arguments.file):
            raise SettingError(f"{output} is the input; write to another file")
