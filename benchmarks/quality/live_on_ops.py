"""The mean event F1 of a default live model's flags on service telemetry."""

from pathlib import Path

from datasets import series_files
from replay import replay
from report import mean_row, print_table, run

from anomaly.evaluation import event_f1


def main(data: Path, per_file: bool) -> None:
    parts: dict[str, list] = {"chosen on": [], "held out": []}
    for file, _ in series_files(data, "ops"):
        flags = replay(file.table)[0]
        row = {"file": file.name, "flags": flags.sum(), "event F1": event_f1(file.labels, flags)}
        parts["held out" if file.held_out else "chosen on"].append(row)
    rows = [row for part in parts.values() for row in part]
    means = [mean_row(part, file=f"{title}: {len(part)}") for title, part in ({"all": rows} | parts).items() if part]
    print_table("Default live model on track ops", [*rows, *means] if per_file else means)


if __name__ == "__main__":
    run(main)
