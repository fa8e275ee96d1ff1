"""False alarms and spikes found by `rows` in small groups, as the tables in docs/rows.md."""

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


def fees_flagged(size: int, share: float) -> str:
    rng, count = np.random.default_rng(0), ROWS // size * size
    fees = rng.lognormal(3, 0.6, count) * (rng.random(count) < share)
    return f"{(probabilities(np.c_[fees, rng.normal(size=count)], size) < 0.001).mean() / 0.001:.1f}"


def main() -> None:
    print("| Rows in a group | Columns |", " | ".join(KINDS), "| Spikes found |")
    for size in (12, 25, 50, 100, 500):
        for columns in (1, 4):
            cells = [*(false_alarms(kind, size, columns) for kind in KINDS), spikes_found(size, columns)]
            print(f"| {size} | {columns} |", " | ".join(cells), "|", flush=True)
    print("\n| Rows in a group | Fees in 3% | In 10% | In 30% |")
    for size in (25, 60, 200):
        print(f"| {size} |", " | ".join(fees_flagged(size, share) for share in (0.03, 0.1, 0.3)), "|", flush=True)


if __name__ == "__main__":
    main()
