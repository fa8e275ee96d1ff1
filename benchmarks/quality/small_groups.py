"""False alarms and spikes found by `rows` in small groups, as the table in docs/rows.md."""

import numpy as np
import polars as pl

import anomaly

ROWS, TRIALS, SPIKE = 40_000, 500, 12
KINDS = {
    "Gaussian": lambda rng, shape: rng.normal(size=shape),
    "Log-normal": lambda rng, shape: rng.lognormal(size=shape),
    "Pareto": lambda rng, shape: rng.pareto(2, shape),
    "Counts": lambda rng, shape: rng.geometric(0.15, shape) - 1.0,
    "t(4)": lambda rng, shape: rng.standard_t(4, shape),
    "Cauchy": lambda rng, shape: rng.standard_cauchy(shape),
}


def probabilities(values: np.ndarray, size: int) -> np.ndarray:
    table = pl.from_numpy(values, orient="row").with_columns(group=np.arange(len(values)) // size)
    return anomaly.rows(table, by="group", value=table.columns[:-1]).table["probability"].to_numpy()


def false_alarms(kind: str, size: int, columns: int) -> str:
    found = probabilities(KINDS[kind](np.random.default_rng(0), (ROWS // size * size, columns)), size)
    return " / ".join(f"{(found < alpha).mean() / alpha:.1f}" for alpha in (0.01, 0.001))


def spikes_found(size: int, columns: int) -> str:
    values = np.random.default_rng(0).normal(size=(TRIALS * size, columns))
    values[::size, 0] += SPIKE
    return f"{(probabilities(values, size)[::size] < 0.001).mean():.0%}"


def main() -> None:
    print("| Rows in a group | Columns |", " | ".join(KINDS), "| Spikes found |")
    for size in (12, 25, 50, 100, 500):
        for columns in (1, 4):
            cells = [*(false_alarms(kind, size, columns) for kind in KINDS), spikes_found(size, columns)]
            print(f"| {size} | {columns} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
