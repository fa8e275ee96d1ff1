"""A pooled tail that gathers only the largest scores agrees with one that gathers them all."""

import tracemalloc
from collections.abc import Sequence
from functools import partial

import numpy as np
import pytest

from anomaly import tail_probabilities
from anomaly.analysis import pooling
from anomaly.analysis.calibration import _fitted_tails
from anomaly.analysis.pooling import Scores, pool

DRAWS = {
    "normal": lambda rng, n: np.abs(rng.normal(size=n)),
    "heavy": lambda rng, n: np.abs(rng.standard_cauchy(n)) ** 2,
    "counts": lambda rng, n: rng.poisson(1.0, n) / 0.7,
    "rarely above 0": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.002),
    "rarely above a tie": lambda rng, n: 0.3 + rng.exponential(size=n) * (rng.random(n) < 0.002),
    "absurd": lambda rng, n: np.abs(rng.normal(size=n)) * np.where(rng.random(n) < 0.3, 1e90, 1),
    "flat": lambda rng, n: np.zeros(n),
}


def probabilities(parts, tail="auto"):
    return (found.probabilities for found in pool(partial(_fitted_tails, tail, np.array([1e-4]), None), True, parts))


@pytest.mark.parametrize("kind", DRAWS)
@pytest.mark.parametrize("tail", ["auto", "empirical"])
@pytest.mark.parametrize("with_baseline", [False, True])
def test_binned_ranks_are_cautious_and_close_and_do_not_depend_on_the_parts(kind, tail, with_baseline, monkeypatch):
    rng = np.random.default_rng(0)
    values = np.where(rng.random(60_000) < 0.01, np.nan, DRAWS[kind](rng, 60_000))
    whole = Scores(values, rng.random(len(values)) < 0.4 if with_baseline else None)
    [exact] = probabilities([whole], tail)
    monkeypatch.setattr(pooling, "_MOST_GATHERED", 3000)
    [binned] = probabilities([whole], tail)
    np.testing.assert_allclose(binned, exact, rtol=0.004)
    assert not (binned < exact)[exact > 0.1].any()
    groups = np.array([7, 7, 20_000]).searchsorted(np.arange(len(values)), "right")
    parted = np.concatenate(list(probabilities([whole.only(groups == at) for at in range(4)], tail)))
    np.testing.assert_array_equal(parted, binned)


def peak_bytes(work):
    work()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", ["normal", "rarely above 0", "absurd"])
def test_memory_does_not_follow_the_rows(kind, monkeypatch):
    class Parts(Sequence):
        def __init__(self, count):
            self.seeds = range(count)

        def __len__(self):
            return len(self.seeds)

        def __getitem__(self, at):
            return Scores(DRAWS[kind](np.random.default_rng(self.seeds[at]), 50_000), None)

    monkeypatch.setattr(pooling, "_MOST_GATHERED", 3000)
    few, many = (peak_bytes(lambda count=count: sum(map(len, probabilities(Parts(count))))) for count in (4, 24))
    assert many < 1.3 * few


def test_a_pareto_fit_takes_memory_in_proportion_to_its_scores():
    scores = np.random.default_rng(0).exponential(size=200_000)
    assert peak_bytes(lambda: tail_probabilities(scores, tail="gpd")) < 12 * scores.nbytes
