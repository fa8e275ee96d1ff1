"""`watch`: false alarms on clean series, the spikes that it finds, and its band after a mishap."""

import sys
from pathlib import Path

import numpy as np
import polars as pl

import anomaly

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from clean_data import CLEAN, SKEWED
from ets_data import ets_values, monthly
from nightly_data import DAY, FAULTS, JOBS, nightly

SEED = 5000  # the tests use others
EVENTS = [
    ("an outage of 14 days", 100, 114, 0.0),
    ("a fall by 20% for 6 days", 108, 114, 0.8),
    ("a doubling that lasts", 100, None, 2.0),
]


def watched(values: np.ndarray, name: str = "probability", **options: object) -> np.ndarray:
    """A row for each series, going in and coming out. The months are dropped unless a period is given."""
    table = monthly(values).drop([] if "period" in options else "month")
    found = anomaly.watch(table, by="shop", value="sales", **options).table.with_columns(
        reach=pl.col("upper") - pl.col("expected")
    )
    return found[name].to_numpy().reshape(values.shape)


def show(label: str, probabilities: np.ndarray) -> None:
    shares = [
        (p[~np.isnan(p)] < alpha).mean() / alpha
        for p, alpha in ((probabilities[:, :500], 0.01), (probabilities, 0.001))
    ]
    print(f"{label:<46}", *(f"{share:>6.2f}" for share in shares), flush=True)


def main() -> None:
    rng = np.random.default_rng(SEED)
    print("Flagged, as a multiple of alpha 0.01 (the first 500 values) and of 0.001.")
    values = ets_values(SEED, 450, 132)
    show("ETS models", probabilities := watched(values, period=12))
    show("their first 24 verdicts", probabilities[:, :60])
    show("90 of them, tail assumed", watched(values[:90], period=12, tail="assumed"))
    for kind, make in CLEAN.items():
        show(kind, watched(make(rng, (3000, 60)).T, refit_every=96))
    heavy = {"t4": CLEAN["t4"], "pareto": lambda rng, shape: 1 + rng.pareto(3, shape)}
    heavy["growing"] = lambda rng, shape: SKEWED["fading"](rng, shape)[::-1]
    for kind, make in (SKEWED | heavy).items():
        show(f"{kind}, the first 100 verdicts", watched(make(rng, (136, 600)).T, refit_every=12))

    print("\nTrials of 200 in which every spike of 12 deviations is flagged.")
    for places in ([36], [50], [149, 230, 310, 390, 470]):
        values = rng.normal(size=(200, places[-1] + 1))
        values[:, places] += 12
        print(places, (watched(values, refit_every=12)[:, places] < 0.001).all(axis=1).sum())

    print("\nThe median reach of the band, in deviations of the noise.")
    values = rng.normal(size=(100, 60))
    values[:, 38] += 6.5
    print(
        "before, 1 and 15 after an error of 6.5:", np.median(watched(values, "reach")[:, [38, 39, 53]], axis=0).round(1)
    )
    values = ets_values(SEED, 30, 120)
    values[:, 60:] = rng.normal(10, 1, (30, 60))
    reach = watched(values, "reach", period=12)[:, [66, 72, 84, 108]]
    print("6, 12, 24 and 48 months after a collapse:", np.median(reach, axis=0).round(1))

    print("\nFlagged, as at first.")
    show("counters with resets", watched(rng.poisson(500, (300, 500)).cumsum(axis=1) % 70_000.0, refit_every=96))
    months = np.tile([3, 3, 200, 260, 300, 380, 450, 420, 330, 280, 220, 180], (300, 6))
    show("two months near 0", watched(rng.poisson(months).astype(float), period=12))
    show("the same, growing 18% a year", watched(rng.poisson(months * np.exp(np.arange(72) / 72)) * 1.0, period=12))

    print("\nFlags in 100 daily series as an event ends, and the band in the next 60 days, over that with no event.")
    usual = rng.normal(100 + 30 * np.sin(np.arange(190) * 2 * np.pi / 7), 3, (100, 190))
    band = watched(usual, "reach", period=7, refit_every=12)[:, 114:174].mean()
    for label, start, stop, factor in EVENTS:
        values = usual.copy()
        values[:, start:stop] *= factor
        flags, reach = (watched(values, name, period=7, refit_every=12) for name in ("probability", "reach"))
        print(f"{label:<46} {(flags[:, 114:118] < 0.001).sum():>6} {reach[:, 114:174].mean() / band:>6.2f}")
    reach = watched(usual + 3 * np.maximum(np.arange(190) - 100, 0), "reach", period=7, refit_every=12)
    print("The median reach, in deviations, before and 30 and 80 days into a rise of one deviation a day:")
    print((np.median(reach[:, [99, 130, 180]], axis=0) / 3).round(1))

    print("\nFlags per 1,000 in the first and the second 2,000 values of 20 series that jump once in 50 steps.")
    starts, noise = rng.random((20, 4000)) < 0.02, rng.normal(size=(20, 4000))
    for label, values in {
        "spikes": 10 + noise + 40 * starts,
        "on and off": (1 + 0.03 * noise) * np.where(starts.cumsum(axis=1) % 2, 15, 0.2),
        "growth in steps": noise + (starts * rng.exponential(60, starts.shape)).cumsum(axis=1),
    }.items():
        flags = watched(values, refit_every=96) < 0.001
        print(f"{label:<46}", *(f"{1000 * half.mean():>6.1f}" for half in np.hsplit(flags, 2)))

    print("\nThe share flagged of 25 outages of 1 to 6 steps, in each of 10 series of 8,640 values.")
    for label, left in (("to 0", 0.0), ("by half", 0.5), ("by 10 deviations", 0.7)):
        values = rng.normal(100, 3, (10, 8640))
        starts = np.array([rng.choice(np.arange(100, 8600, 20), 25, replace=False) for _ in values])
        for series, own in zip(values, starts, strict=True):
            for start in own:
                series[start : start + rng.integers(1, 7)] *= left
        print(f"{label:<46} {(np.take_along_axis(watched(values, refit_every=96), starts, 1) < 0.001).mean():>6.0%}")

    print("\nIn 10 months of 5-minute data: flags a month from the fourth night on, and the faults that are found.")
    for label, job in JOBS.items():
        clean = watched(np.array([nightly(rng, 30, job)[0] for _ in range(10)]), period=[DAY, 7 * DAY])
        found = []
        for fault in FAULTS:
            series, places = zip(*(nightly(rng, 12, job, fault) for _ in range(10)), strict=True)
            flags = watched(np.array(series), period=[DAY, 7 * DAY]) < 0.001
            found.append(f"{fault} {sum(own[at].any() for own, at in zip(flags, places, strict=True))}")
        print(f"{label:<46} {(clean[:, 3 * DAY :] < 0.001).sum() / 10:>6.1f}", *found, sep="  ", flush=True)


if __name__ == "__main__":
    main()
