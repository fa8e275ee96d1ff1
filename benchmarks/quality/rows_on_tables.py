"""The mean ROC AUC and AUC-PR of each method of `rows`, and of `auto` less each of its parts, on labelled tables."""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from datasets import Labelled, table_files
from report import mean_row, print_table, run

import anomaly
from anomaly.analysis import rows_auto
from anomaly.analysis.rows_methods import METHODS
from anomaly.evaluation import auc_pr, roc_auc

WITHOUT = {
    "neighbours": {"neighbour_distances": rows_auto.core_distances},
    "core": {"core_distances": rows_auto.neighbour_distances},
    "relations": {"_relations": lambda *_: ()},
    "lone values": {"discounted": lambda worst, *_: 0 * worst},
    "taming": {"tame": lambda *_: None},
}
FAULTS = ("spike", "shift", "line", "curve", "category and number", "two categories", "rare category")


def rare_classes() -> Iterator[Labelled]:
    """The tables that scikit-learn ships, with one class cut to about 4% of the rows."""
    from sklearn import datasets

    rng = np.random.default_rng(0)
    for name, classes in {"breast_cancer": 2, "iris": 3, "wine": 3, "digits": 10}.items():
        rows, kinds = getattr(datasets, f"load_{name}")(return_X_y=True)
        for kind in range(classes):
            usual = rows[kinds != kind]
            rare = rng.permutation(rows[kinds == kind])[: max(len(usual) // 25, 5)]
            labels = np.arange(len(usual) + len(rare)) >= len(usual)
            yield Labelled(f"{name} {kind}", pl.from_numpy(np.vstack([usual, rare])), labels)


def mixed_tables(n: int = 2000) -> Iterator[Labelled]:
    """Related numbers and categories beside a heavy tail, with 2% holes; one kind of fault in 0.1% or 2% of rows."""
    for seed, (fault, share) in enumerate((fault, share) for fault in FAULTS for share in (0.001, 0.02)):
        rng, labels = np.random.default_rng(seed), np.arange(n) < share * n
        hit = {name: labels * (name == fault) for name in FAULTS}
        town, x, noise = rng.integers(0, 6, n), rng.uniform(-2, 2, n), rng.normal(size=(6, n))
        columns = {
            "town": town.astype(str),
            "land": ((town // 2 + hit["two categories"]) % 3).astype(str),
            "kind": np.where(hit["rare category"], rng.integers(3, 20, n), rng.integers(0, 3, n)).astype(str),
            "level": 6 * ((town + hit["category and number"]) % 3) + noise[0],
            "x": x,
            "square": (x**2 + 2 * hit["curve"]) % 4 + noise[1] / 5,
            "a": noise[2],
            "like_a": np.where(hit["line"], rng.normal(size=n), noise[2] + noise[3] / 10),
            "b": noise[4] + 3 * hit["shift"] + 8 * hit["spike"],
            "c": noise[5] + 3 * hit["shift"],
            "heavy": rng.lognormal(0, 1.5, n),
        }
        table = pl.DataFrame([pl.Series(*each).set(pl.Series(rng.random(n) < 0.02), None) for each in columns.items()])
        yield Labelled(f"{fault}, {share:.1%}", table, labels)


def figures(files: list[Labelled], method: str, changes: dict[str, object]) -> list[dict[str, object]]:
    with patch.multiple(rows_auto, **changes) if changes else nullcontext():
        found = [anomaly.rows(file.table, value=file.table.columns, method=method).table["surprisal"] for file in files]
    return [
        {"file": file.name, "ROC AUC": roc_auc(file.labels, scores), "AUC-PR": auc_pr(file.labels, scores)}
        for file, scores in zip(files, found, strict=True)
    ]


def main(data: Path, per_file: bool) -> None:
    tables = list(table_files(data))
    held_out = [file for file in tables if file.held_out]
    sets = {
        "all": tables,
        "chosen on": [file for file in tables if not file.held_out],
        "held out": held_out,
        "scikit-learn's": list(rare_classes()),
        "generated": list(mixed_tables()),
    }
    variants = [(method, method, {}) for method in METHODS]
    variants += [(f"auto without {part}", "auto", changes) for part, changes in WITHOUT.items()]
    rows = []
    for label, method, changes in variants:
        means = {name: mean_row(figures(files, method, changes)) for name, files in sets.items() if files}
        cells = {f"{name} ({len(sets[name])})": "{ROC AUC:.3f} / {AUC-PR:.3f}".format(**means[name]) for name in means}
        rows.append({"method": label} | cells)
    print_table("The methods of rows: mean ROC AUC / AUC-PR", rows)
    if per_file:
        print_table("auto, by table", figures([*tables, *sets["generated"]], "auto", {}))


if __name__ == "__main__":
    run(main)
