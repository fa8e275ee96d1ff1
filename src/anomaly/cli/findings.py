"""The `times` and `rows` verbs."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from anomaly.analysis import progress
from anomaly.analysis.result import Result
from anomaly.analysis.summary import headline, listing, printable
from anomaly.cli.files import read_options, source
from anomaly.cli.progress import showing_progress
from anomaly.errors import SettingError
from anomaly.tables.write import check_output, check_writable, write_table

_SHARED = ("time", "value", "by", "method", "alpha", "tail", "direction", "min_deviation", "baseline")


def times(arguments: Namespace) -> None:
    from anomaly.analysis.times import times

    _run(times, arguments, ("period", "timezone", "window", "robust"))


def rows(arguments: Namespace) -> None:
    from anomaly.analysis.rows import rows

    if arguments.time is None:
        arguments.date_order = "either"
    _run(rows, arguments, ())


def _run(analyse: Callable[..., Result], arguments: Namespace, own_flags: tuple[str, ...]) -> None:
    _check_outputs(arguments)
    options = {flag: value for flag in (*_SHARED, *own_flags) if (value := getattr(arguments, flag)) is not None}
    data = source(arguments.file)
    with showing_progress():
        result = analyse(data, read=read_options(arguments), **options)
        if arguments.output:
            progress.report("writing the table", 0.93)
            write_table(result.findings.table, arguments.output)
        if arguments.plot:
            progress.report("drawing", 0.96)
            name = "standard input" if arguments.file == "-" else Path(arguments.file).name
            result.report(arguments.plot, title=f"Unusual {result.findings.question} in {name}")
    print(*map(printable, result.notes), sep="\n", end="\n\n" if result.notes else "")
    print(headline(result.findings), *listing(result.findings, arguments.top), sep="\n")


def _check_outputs(arguments: Namespace) -> None:
    """Before any long work."""
    if arguments.top < 0:
        raise SettingError(f"--top must be 0 or more; got {arguments.top}")
    if arguments.output:
        check_output(arguments.output)
    if arguments.plot:
        if arguments.plot.suffix.lower() not in (".html", ".htm"):
            raise SettingError(f"--plot {arguments.plot}: the name must end in .html")
        check_writable(arguments.plot)
    for output in (arguments.output, arguments.plot):
        if output and output.exists() and Path(arguments.file).exists() and output.samefile(arguments.file):
            raise SettingError(f"{output} is the input; write to another file")
