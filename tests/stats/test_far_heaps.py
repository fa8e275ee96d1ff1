"""Dozens of spikes do not hide each other, and no noise is taken for such a heap."""

import numpy as np
import pytest

import anomaly
from anomaly.stats.far_heaps import far_heaps


def sizes(scores, resolution=0.35):
    rows = np.c_[-np.sort(-np.atleast_2d(scores)), np.full(len(np.atleast_2d(scores)), -np.inf)]
    return far_heaps(rows, np.full(len(rows), rows.shape[1] - 1), resolution)


def spiked(n, count, columns=1, size=12):
    random = np.random.default_rng(n + count)
    values, rows = random.normal(size=(n, columns)), random.choice(n, count, replace=False)
    values[rows, 0] += size * random.uniform(0.8, 1.3, count)
    return values, set(rows.tolist())


def flagged(result):
    return set(result.table["anomaly"].arg_true())


@pytest.mark.parametrize(("n", "count"), [(1000, 15), (5000, 25), (5000, 70), (60_000, 40), (60_000, 800)])
def test_the_heap_is_exactly_the_spikes(n, count):
    assert sizes(np.abs(spiked(n, count, size=20)[0][:, 0])).tolist() == [count]


@pytest.mark.parametrize(
    "draw",
    [
        lambda random, shape: random.standard_t(4, shape),
        lambda random, shape: random.standard_cauchy(shape),
        lambda random, shape: random.lognormal(0, 2, shape),
        lambda random, shape: random.normal(size=shape) * np.where(random.random(shape) < 0.01, 10, 1),
        lambda random, shape: 3 * (random.poisson(0.1, shape) + random.normal(0, 0.05, shape)),
        lambda random, shape: random.lognormal(3, 0.5, shape) * (random.random(shape) < 0.01),
    ],
    ids=["t", "Cauchy", "log-normal", "two scales", "small counts", "amounts among zeros"],
)
@pytest.mark.parametrize("shape", [(500, 1000), (20, 30_000)])
def test_noise_hardly_ever_has_one(draw, shape):
    assert (sizes(np.abs(draw(np.random.default_rng(0), shape))) > 0).mean() <= 0.01


@pytest.mark.parametrize("method", ["auto", "hampel", "stl", "spectral"])
@pytest.mark.parametrize(("n", "count", "columns"), [(5000, 25, 1), (1000, 14, 3), (30_000, 300, 1)])
def test_times_flags_dozens_of_spikes(method, n, count, columns):
    values, rows = spiked(n, count, columns, size=20)
    result = anomaly.times(values, method=method)
    between_close_spikes = set(result.table["reason"].str.contains("noisier").arg_true())
    assert len(flagged(result) & rows) >= 0.95 * count
    assert len(flagged(result) - rows - between_close_spikes) <= 2 + 0.05 * count
    assert len(between_close_spikes) <= count


def test_tail_probabilities_keep_the_noise_calibrated_beside_a_heap():
    values, rows = spiked(50_000, 200)
    probabilities = anomaly.tail_probabilities(values[:, 0] ** 2 / 2)
    assert probabilities[list(rows)].max() < 1e-6
    assert 25 <= (np.delete(probabilities, list(rows)) < 1e-3).sum() <= 100


def test_spikes_in_one_row_of_thirty_are_the_way_of_the_data():
    assert sizes(np.abs(spiked(6000, 200)[0][:, 0])).tolist() == [0]


def test_a_heap_in_the_baseline_is_ordinary():
    assert len(flagged(anomaly.times(spiked(6000, 70)[0], method="hampel", baseline=3000))) <= 2
