"""Mean VUS-PR and AUC-PR of default `times` by track, beside the published VUS-PR on the same files."""

from pathlib import Path

import numpy as np
from datasets import series_files
from report import mean_row, print_table, run

import anomaly
from anomaly.evaluation import auc_pr, vus_pr, vus_window

TRACKS = ("U", "M", "ops", "machines")
_NOT_SCORES = ("file", "track", "rows", "dims", "train_rows", "vus_window")


def main(data: Path, per_file: bool) -> None:
    means = []
    for track in TRACKS:
        rows = []
        for (name, table, labels), entry in series_files(data, track):
            values = table.drop("timestamp", strict=False)
            result = anomaly.times(table, value=values.columns, by=[], baseline=entry["train_rows"] or None)
            scores, window = result.table["surprisal"], entry["vus_window"] or vus_window(values[:, 0])
            ours = {"AUC-PR": auc_pr(labels, scores), "VUS-PR": vus_pr(labels, scores, window)}
            chance = vus_pr(labels, np.random.default_rng(0).random(len(labels)), window)
            published = {column: score for column, score in entry.items() if column not in _NOT_SCORES}
            rows.append({"file": name, **ours, "chance": chance, **published})
        if rows:
            means.append(mean_row(rows, track=track, files=len(rows)))
            if per_file:
                print_table(f"Track {track}", rows)
    print_table("Default times; then the VUS-PR of random scores, and as published", means)


if __name__ == "__main__":
    run(main)
