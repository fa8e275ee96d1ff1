"""The verbs and their flags. Each verb's `action` names the module and function that carry it out."""

import argparse
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from anomaly import __version__
from anomaly.cli.service_flags import add_incidents_flags, add_serve_flags
from anomaly.service.options import DEFAULT_ADDRESS

_STORE_HELP = "the store's folder (default: $ANOMALY_HOME, else ~/.anomaly)"
_ALPHA_HELP = "the share of ordinary rows to flag (default: 0.001, or 1 / rows if less)"
_ORIGINAL_VALUE_FLAGS = ("-s", "--store", "-f", "--file", "-m", "--margin", "-a", "--addr", "-w", "--webroot")
_CONFIG_EXAMPLES = """examples:
  anomaly config pump
  anomaly config pump alpha=0.001 direction=up timezone=Europe/Paris
  anomaly config pump column_types.code=categorical versions.weekly=false
  anomaly config pump margins.daily=0.15     pin a margin; =null unpins it"""
_EVALUATE_LEGEND = """figures (higher is better, and 1 is best):
  ROC AUC, AUC-PR   how well the anomalies rank above the other rows
  VUS-PR            AUC-PR with part credit for rows near an anomaly
  event F1          how well the flags at alpha match the labelled runs, to within 3 rows
  F1 by chance      the same for as many flags placed at random"""


class _Version(argparse.Action):
    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> None:
        from anomaly.detectors.isolation.engine import describe_engine

        print(f"anomaly {__version__}\nbulk scoring: {describe_engine()}")
        parser.exit()


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    words = _verb_first(sys.argv[1:] if argv is None else argv)
    verb_parser: ArgumentParser = _parser().parse_known_args(words)[0].parser
    # Only a parser without verbs can take a FILE or a key=value that follows a flag.
    arguments = verb_parser.parse_intermixed_args(words[1:])
    pairs = getattr(arguments, "pairs", [])
    for pair in pairs:
        if not pair.partition("=")[0] or "=" not in pair:
            verb_parser.error(f"expected key=value, got {pair!r}")
    arguments.pairs = dict(pair.split("=", 1) for pair in pairs)
    return arguments


def _verb_first(words: Sequence[str]) -> list[str]:
    """The original command took its flags on either side of the verb."""
    for at, word in enumerate(words):
        if word == "--version":
            break
        if not word.startswith("-") and (at == 0 or words[at - 1] not in _ORIGINAL_VALUE_FLAGS):
            return [word, *words[:at], *words[at + 1 :]]
    return list(words)


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="anomaly", description="Find what is unusual in data, at a false-alarm rate you choose."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and the scoring engine")
    parser.add_argument("-s", "--store", metavar="DIR", help=_STORE_HELP)
    verbs = parser.add_subparsers(metavar="VERB", required=True, title="verbs")

    def verb(name: str, action: str, summary: str, *, model: bool = True, store: bool = True) -> ArgumentParser:
        added = verbs.add_parser(
            name, help=summary, description=summary, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        added.set_defaults(action=action, parser=added)
        if model:
            added.add_argument("model", metavar="MODEL")
        store_help = _STORE_HELP if store else argparse.SUPPRESS
        added.add_argument("-s", "--store", metavar="DIR", help=store_help)
        return added

    times = verb("times", "findings:times", "find the unusual times in a file", model=False, store=False)
    series = verb("series", "findings:series", "find the unusual series in a file", model=False, store=False)
    watch = verb("watch", "findings:watch", "find the values that broke their forecast", model=False, store=False)
    rows = verb("rows", "findings:rows", "find the unusual rows in a file", model=False, store=False)
    evaluate = verb("evaluate", "evaluate:evaluate", "compare the methods on a labelled file", model=False, store=False)
    detect = verb("detect", "points:detect", "judge one point, then store and learn it")
    score = verb("score", "points:score", "judge one point, and change nothing")
    ingest = verb("ingest", "ingest:ingest", "replay a table, or follow JSON lines on standard input")
    batch = verb("batch", "batch:batch", "score every row of a table with a throwaway forest", model=False, store=False)
    load = verb("import", "transfer:load", "load history from a table or an exported folder, and train")
    export = verb("export", "transfer:export", "write a model as metadata.json and data.jsonl")
    config = verb("config", "models:config", "show or edit a model's settings")
    verb("train", "models:train", "train now")
    verb("reset", "models:reset", "forget a model's points, and keep its settings")
    verb("retire", "models:retire", "say that a model's source has ended, and close its incidents")
    verb("rm", "models:remove", "delete a model")
    verb("ls", "models:list_names", "list the models", model=False)
    verb("info", "models:info", "print a model's metadata")
    incidents = verb("incidents", "incidents:incidents", "list incidents, or mark one", model=False)
    backup = verb("backup", "backup:backup", "copy the store, even while it is in use", model=False)
    serve = verb("serve", "serve:serve", "run the HTTP service", model=False)
    demo = verb("demo", "demo:demo", "serve a temporary store that generated streams feed", model=False, store=False)

    for each in (detect, score, config):
        each.add_argument("pairs", nargs="*", default=[], metavar="KEY=VALUE")
    ingest.add_argument("file", nargs="?", metavar="FILE", help="a table; - reads one from standard input")
    load.add_argument("file", metavar="FILE", help="a table, or a folder with metadata.json and data.jsonl")
    export.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="default: ./MODEL")
    backup.add_argument("folder", type=Path, metavar="FOLDER", help="a new folder, which will be a store")
    batch.add_argument("path", nargs="?", metavar="FILE", help="default: standard input")
    batch.add_argument("-f", "--file", metavar="FILE", help="the same, as a flag")
    batch.add_argument("-m", "--margin", help="count scores at or below minus this, instead of by probability")
    for each in (detect, ingest, load, serve, config):
        whose = "" if each is config else ", for a new model"
        each.add_argument("--preset", help=f"default, classic or light{whose}")
        each.add_argument("--alpha", type=float, help=f"the share of ordinary points to flag{whose} (default: 0.0001)")
    _add_analysis_flags(times, "auto, hampel, stl, spectral or cut_forest")
    times.add_argument(
        "--window", type=int, metavar="N", help="hampel's half-width, or the length of cut_forest's stretches"
    )
    times.add_argument("--robust", action="store_true", help="for stl: give outliers less weight")
    _add_analysis_flags(rows, "auto, isolation_forest or kde")
    _add_series_flags(series)
    _add_watch_flags(watch)
    _add_evaluate_flags(evaluate)
    for each in (times, rows, watch):
        each.add_argument(
            "--direction", action="append", metavar="[COLUMN=]SIDE", help="both, up or down (default: both); repeats"
        )
        each.add_argument(
            "--min-deviation",
            action="append",
            metavar="[COLUMN=]X",
            help="the least distance from the expected value; repeats",
        )
    for each in (times, rows, evaluate):
        each.add_argument("--baseline", type=int, metavar="N", help="the first N rows of each series are mostly normal")
    for each in (times, series, watch, evaluate):
        _add_season_flags(each)
    for each in (times, series, watch):
        each.add_argument(
            "--cluster",
            metavar="ADDRESS",
            help="run on this Dask scheduler, or local; FILE is then Parquet or a folder of it, and -o is a folder",
        )
    for each in (times, series, watch, rows, evaluate, ingest, load, batch):
        _add_file_flags(each, times=each is not batch)
    for each in (serve, demo):
        each.add_argument("-a", "--addr", default=DEFAULT_ADDRESS, metavar="HOST:PORT", help="default: %(default)s")
    add_serve_flags(serve)
    add_incidents_flags(incidents)
    _add_setting_flags(config)
    return parser


def _add_judging_flags(parser: ArgumentParser, alpha_help: str = _ALPHA_HELP) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="CSV, TSV, xlsx, Parquet or JSON lines; - reads standard input")
    add("--value", action="append", metavar="COLUMN", help="a column to judge; repeats (default: inferred)")
    add("--by", action="append", metavar="COLUMN", help="a column that tells series apart; repeats")
    add("--alpha", type=float, help=alpha_help)


def _add_analysis_flags(parser: ArgumentParser, methods: str | None, alpha_help: str = _ALPHA_HELP) -> None:
    _add_judging_flags(parser, alpha_help)
    add = parser.add_argument
    add("--method", help=f"{methods} (default: auto)" if methods else argparse.SUPPRESS)
    add("--tail", help="auto, gpd, empirical or assumed (default: auto)")
    add("--top", type=int, default=15, metavar="N", help="how many findings to print (default: 15)")
    add("-o", "--output", type=Path, metavar="FILE", help="write every row, in the format of the extension")
    add("--plot", type=Path, metavar="FILE.html", help="write a report that opens offline")


def _add_series_flags(parser: ArgumentParser) -> None:
    _add_analysis_flags(parser, "auto or kde", "the share of ordinary series to flag (default: 0.01)")
    parser.add_argument("--bandwidth", help="of the kernel density: lookout, robust or normal (default: lookout)")
    parser.add_argument("--components", type=int, metavar="N", help="how many principal components (default: 2)")


def _add_watch_flags(parser: ArgumentParser) -> None:
    _add_analysis_flags(parser, None, "the share of ordinary values to flag (default: 0.001)")
    add = parser.add_argument
    add("--min-history", type=int, metavar="N", help="how many values a series needs to be watched (default: 36)")
    add("--refit-every", type=int, metavar="N", help="periods between fits (default: by the length of the season)")
    add("--since", metavar="TIME", help="judge only the periods from this one on; or: last, last N")
    add("--fail-on-anomaly", action="store_true", help="exit with status 3 if a value is flagged")


def _add_season_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--period", action="append", help="a season: steps, day, week, year or none; repeats (default: inferred)")
    add("--timezone", metavar="ZONE", help="the zone whose clock the seasons follow")


def _add_evaluate_flags(parser: ArgumentParser) -> None:
    parser.epilog = _EVALUATE_LEGEND
    add = parser.add_argument
    add("--label", required=True, metavar="COLUMN", help="marks the anomalies: 1 or 0, true or false, yes or no")
    add("--anomalous", action="append", metavar="LABEL", help="for other labels: one that marks an anomaly; repeats")
    add("--as", dest="question", choices=["times", "rows"], help="whose methods to compare (default: inferred)")
    _add_judging_flags(parser)


def _add_file_flags(parser: ArgumentParser, *, times: bool) -> None:
    group = parser.add_argument_group("reading the table (each is inferred when left out)")
    group.add_argument("-H", "--header", action="store_true", default=None, help="the first row holds the names")
    group.add_argument("--no-header", dest="header", action="store_false", default=None, help="it holds data")
    group.add_argument("--separator", metavar="CHAR", help="between cells: one character, or tab")
    group.add_argument("--decimal", metavar="CHAR", help="the decimal mark: . or ,")
    group.add_argument("--encoding", default="utf-8", help="of a text file (default: utf-8)")
    group.add_argument("--sheet", metavar="NAME", help="of a workbook")
    if times:
        group.add_argument("--time", metavar="COLUMN", help="the column that holds each row's time")
        group.add_argument("--date-order", choices=["dmy", "mdy"], help="for dates such as 01/02/2026")
    else:
        parser.set_defaults(date_order="either")


def _add_setting_flags(parser: ArgumentParser) -> None:
    parser.epilog = _CONFIG_EXAMPLES
    parser.add_argument("--timezone", metavar="ZONE", help="for times that give none")
    parser.add_argument("--direction", help="both, up or down")
    parser.add_argument("--min-deviation", type=float, metavar="X", help="the least distance from the expected value")
    parser.add_argument("--min-points", type=int, metavar="N", help="the first point that gets a verdict")
    parser.add_argument("--max-points", type=int, metavar="N", help="how many points are kept")
