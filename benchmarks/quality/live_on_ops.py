"""The mean event F1 of a default live model's flags on service telemetry."""

from pathlib import Path

from datasets import series_files
from replay import replay
from report import mean_row, print_table, run

from anomaly.evaluation import event_f1


def main(data: Path, per_file: bool) -> None:
    rows = []
    for (name, table, labels), _ in series_files(data, "ops"):
        flags = replay(table)[0]
        rows.append({"file": name, "flags": flags.sum(), "event F1": event_f1(labels, flags)})
    mean = mean_row(rows, file=f"mean of {len(rows)}")
    print_table("Default live model on track ops", [*rows, mean] if per_file else [mean])


if __name__ == "__main__":
    run(main)
