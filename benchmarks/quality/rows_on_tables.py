"""The mean ROC AUC and AUC-PR of each method of `rows` on labelled tables."""

from pathlib import Path

from datasets import table_files
from report import mean_row, print_table, run

import anomaly
from anomaly.analysis.rows_methods import METHODS
from anomaly.evaluation import auc_pr, roc_auc


def main(data: Path, per_file: bool) -> None:
    rows = []
    for name, table, labels in table_files(data):
        row = {"file": name, "share labelled": float(labels.mean())}
        for method in METHODS:
            scores = anomaly.rows(table, value=table.columns, method=method).table["surprisal"]
            row |= {f"{method} ROC AUC": roc_auc(labels, scores), f"{method} AUC-PR": auc_pr(labels, scores)}
        rows.append(row)
    mean = mean_row(rows, file=f"mean of {len(rows)}")
    print_table("The methods of rows", [*rows, mean] if per_file else [mean])


if __name__ == "__main__":
    run(main)
