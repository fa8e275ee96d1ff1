"""Cells for whole analyses, reading files and drawing reports, through each interface."""

import time
from functools import partial
from pathlib import Path

import floors
import scripts
from inputs import frame, ragged_frame, write_as_spreadsheet, write_frame
from matrix import LASTING, Job, Reading, add, made, ours_alone, peak_megabytes, python
from servers import post, service

import anomaly

PEERS = {
    "times": {"auto": "tsecon + coniferest", "hampel": "bottleneck", "stl": "tsecon", "spectral": "NumPy"}
    | {"cut_forest": "rcf3"},
    "rows": {"auto": "coniferest + NumPy", "isolation_forest": "coniferest", "kde": "NumPy"},
    "series": {"auto": "pycatch22-rs"},
    "watch": {"auto": "vectrix"},
}


def shapes(*sizes):
    """Each is the series, their length, the value columns and the period, as `frame` takes them."""
    return {f"{size[0]:,} series of " * (size[0] > 1) + f"{size[1]:,} x {size[2]}": (size,) for size in sizes}


def peer(verb, method, shape):
    return f"{'statsforecast' if verb == 'watch' and shape[3] != 12 else PEERS[verb][method]} script"


def file(shape, form="csv"):
    return made(f"{'_'.join(map(str, shape))}.{form}", write_frame, *shape)


def analyse(verb, method, table):
    return getattr(anomaly, verb)(table, method=method, by="key" if "key" in table else None)


def library(verb, method, shape):
    table = frame(*shape)
    yield Job(lambda: analyse(verb, method, table).table)
    yield Job(partial(getattr(scripts, verb), table, method, shape[3]), peer(verb, method, shape))
    if method == "spectral":
        yield floors.transforms(scripts.as_series(table))


def ragged(verb, shape):
    table = ragged_frame(*shape)
    yield Job(lambda: analyse(verb, "auto", table).table)


def command(verb, method, form, output, shape, **environment):
    path, flags = file(shape, form), ["--plot" if output == "html" else "-o", f"out.{output}"]
    yield python(
        "-m", "anomaly", verb, path, "--method", method, *flags, *["--by", "key"] * (shape[0] > 1), **environment
    )
    yield python(scripts.__file__, verb, method, shape[3], path, f"out.{output}", name=peer(verb, method, shape))
    yield floors.imports_and_files(path)


def batch(shape):
    yield python("-m", "anomaly", "batch", file(shape))
    yield python(scripts.__file__, "rows", "auto", 0, file(shape), "out.tsv", name=peer("rows", "auto", shape))
    yield floors.imports_and_files(file(shape))


def upload(route, verb, output, shape):
    """The peer has its libraries loaded, as a service has, and is spared the socket."""
    body, (pid, address) = Path(file(shape)).read_bytes(), LASTING.enter_context(service("uploads"))

    def ours():
        start = time.perf_counter()
        post(address, route, body, {"Content-Type": "application/octet-stream"})
        return Reading(time.perf_counter() - start, peak_megabytes(pid))

    yield Job(ours)
    yield Job(partial(scripts.main, verb, "auto", shape[3], file(shape), f"out.{output}"), peer(verb, "auto", shape))


def read(form, shape):
    from anomaly.tables.read import read_table

    yield Job(partial(read_table, file(shape, form)))
    yield Job(partial(scripts.read, file(shape, form)), "Polars", floor=True)


def read_spreadsheet(shape):
    from anomaly.tables.read import read_table

    path = made(f"saved_{'_'.join(map(str, shape))}.csv", write_as_spreadsheet, *shape)
    yield Job(partial(read_table, path))
    yield Job(partial(scripts.read_spreadsheet, path), "Polars", floor=True)


def report(verb, shape):
    table = frame(*shape)
    yield Job(partial(analyse(verb, "auto", table).report, "out.html"))
    yield Job(partial(scripts.report, getattr(scripts, verb)(table, "auto", shape[3]), "out.html"), "Plotly script")


SMALL, SMALL_WIDE, LONG, LONG_WIDE = (1, 1130, 1, 24), (1, 1130, 23, 24), (1, 170_000, 1, 288), (1, 5300, 37, 24)
TIMES = [SMALL, LONG, SMALL_WIDE, LONG_WIDE, (1130, 200, 1, 12), (370, 500, 1, 24)]
FEWER_TIMES = [SMALL, (1, 37_000, 1, 288), (1, 1130, 13, 24), (130, 200, 1, 12), (70, 500, 1, 24)]
ROWS = [(1, 1300, 3, 0), (1, 130_000, 5, 0), (1, 1300, 41, 0), (1, 23_000, 61, 0)]
SERIES = [(70, 130, 1, 12), (4300, 130, 1, 12), (70, 3100, 1, 24)]
WATCH = [(3, 110, 1, 12), (23, 110, 1, 12), (1, 13_000, 1, 288)]
SIZES = {"times": TIMES, "rows": ROWS, "series": SERIES, "watch": WATCH}

for verb, sizes in SIZES.items():
    for method in PEERS[verb]:
        feature = f"{verb}, {method}" if len(PEERS[verb]) > 1 else verb
        chosen = FEWER_TIMES if method == "cut_forest" else sizes
        add(feature, "library", library, shapes(*chosen), verb, method)
        add(feature, "command", command, shapes(*chosen[: None if method == "auto" else 2]), verb, method, "csv", "csv")
HUGE = shapes((43_000, 210, 1, 12))
add("series, a large file", "command", ours_alone, HUGE, command, "series", "auto", "csv", "csv", once=True)
add("batch", "command", batch, shapes(*ROWS))
add("batch", "HTTP", upload, shapes(*ROWS), "/detect_anomalies", "rows", "tsv")
for form in ("csv", "parquet", "xlsx", "jsonl"):
    large = [(1, 23_000, 1, 288), (1, 2300, 37, 24)] if form == "xlsx" else [(1130, 500, 1, 24), (1, 23_000, 61, 24)]
    add(f"read {form}", "library", read, shapes(SMALL, SMALL_WIDE, *large), form)
    if form != "csv":
        add(f"read {form}, and times", "command", command, shapes(large[0]), "times", "hampel", form, "csv")
add("read a spreadsheet's csv", "library", read_spreadsheet, shapes(SMALL, LONG, TIMES[5], LONG_WIDE))
add("report of times", "library", report, shapes(SMALL, LONG, SMALL_WIDE, TIMES[4]), "times")
for verb, shape in {"rows": ROWS[1], "series": SERIES[1], "watch": WATCH[1]}.items():
    add(f"report of {verb}", "library", report, shapes(shape), verb)
add("times and its report", "command", command, shapes(SMALL, LONG), "times", "auto", "csv", "html")
add("times and its report", "HTTP", upload, shapes(SMALL, LONG, SMALL_WIDE), "/api/report", "times", "html")
