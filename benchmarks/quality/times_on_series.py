"""Mean VUS-PR and AUC-PR of default `times` by track, beside the published VUS-PR on the same files.

With ABLATION=1 in the environment, also what the method gives with each of its parts left out.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

import numpy as np
from datasets import Labelled, is_held_out, series_files
from report import mean_row, print_table, run

import anomaly
from anomaly.analysis import search, stretches
from anomaly.analysis.times_methods import auto
from anomaly.detectors.windows import strangeness as strange_windows
from anomaly.detectors.windows import votes as window_votes
from anomaly.evaluation import auc_pr, vus_pr, vus_window

TRACKS = ("U", "M", "ops", "machines")
_NOT_SCORES = ("file", "track", "rows", "dims", "train_rows", "vus_window")


def measure(file: Labelled, entry: dict, *, baseline: bool = True) -> dict[str, float]:
    values = file.table.drop("timestamp", strict=False)
    rows = entry["train_rows"] if baseline else None
    scores = anomaly.times(file.table, value=values.columns, by=[], baseline=rows or None).table["surprisal"]
    return {"AUC-PR": auc_pr(file.labels, scores), "VUS-PR": vus_pr(file.labels, scores, _window(file, entry))}


def _window(file: Labelled, entry: dict) -> int:
    return entry["vus_window"] or vus_window(file.table.drop("timestamp", strict=False)[:, 0])


def main(data: Path, per_file: bool) -> None:
    means = []
    for track in TRACKS:
        rows = []
        for file, entry in series_files(data, track):
            chance = vus_pr(file.labels, np.random.default_rng(0).random(len(file.labels)), _window(file, entry))
            published = {column: score for column, score in entry.items() if column not in _NOT_SCORES}
            rows.append({"file": file.name, **measure(file, entry), "chance": chance, **published})
        for label, kept in (("", (False, True)), (", chosen on", (False,)), (", held out", (True,))):
            if part := [row for row in rows if is_held_out(row["file"]) in kept]:
                means.append(mean_row(part, track=track + label, files=len(part)))
        if rows and per_file:
            print_table(f"Track {track}", rows)
    print_table("Default times; then the VUS-PR of random scores, and as published", means)


def _remembered(module: ModuleType, name: str, key: Callable[..., object]) -> AbstractContextManager:
    """For the costly steps, which leaving a part out does not change."""
    compute, known = getattr(module, name), {}

    def remembered(*arguments):
        if (found := key(*arguments)) not in known:
            result = compute(*arguments)
            known[found] = list(result) if isinstance(result, Iterator) else result
        return known[found]

    return patch.object(module, name, remembered)


@contextmanager
def _without_windows(left_out: Callable[[strange_windows.Scores], bool]) -> Iterator[None]:
    every = search.window_scores

    def others(*given):
        return [one for one in every(*given) if not left_out(one)]

    with patch.object(search, "window_scores", others), patch.object(stretches, "window_scores", others):
        yield


def _variants() -> Iterator[tuple[str, AbstractContextManager]]:
    yield "nothing", nullcontext()
    yield "baseline=", nullcontext()
    for view in ("values", "outline", "shape", "summary", "baseline"):
        yield f"the {view} view", _without_windows(lambda one, view=view: one.view == view)
    for width in strange_windows.WIDTHS:
        yield f"windows of {width}", _without_windows(lambda one, width=width: one.width == width)
    yield "the halo", patch.object(window_votes, "_HALO", 0.0)
    yield "the low weight of baseline rows", patch.object(window_votes, "_BASELINE_WEIGHT", 1.0)
    yield "the low weight of 0/1 columns", patch.object(window_votes, "_SWITCH_WEIGHT", 1.0)
    yield "changes", patch.object(stretches.Survey, "stretches", lambda _: [])


def ablation(data: Path, per_file: bool) -> None:
    table: dict[str, dict[str, object]] = {}
    for track in TRACKS:
        scores: dict[str, list[float]] = {}
        for file, entry in series_files(data, track):
            with (
                _remembered(auto, "fit", lambda series, _: series.values.tobytes()),
                _remembered(
                    search, "window_scores", lambda values, _, __, rows, *rest: (values.tobytes(), *rows, *rest)
                ),
                _remembered(search, "shifts_without_lag", lambda values, *_: values.tobytes()),
            ):
                for part, variant in _variants():
                    with variant:
                        found = measure(file, entry, baseline=part != "baseline=")
                    scores.setdefault(part, []).append(found["VUS-PR"])
        for part, found in scores.items():
            table.setdefault(part, {"left out": part})[track] = float(np.mean(found))
    print_table("Mean VUS-PR of times with one part left out", list(table.values()))


if __name__ == "__main__":
    run(main, *([ablation] if os.environ.get("ABLATION") else []))
