"""The detectors that learn point by point: one battery for all, and a plain twin of each one's sums."""

import numpy as np
import pytest
from clean_data import CLEAN
from scipy.signal import lfilter

from anomaly.detectors.running.bursts import Bursts
from anomaly.detectors.running.clock_season import ClockSeason
from anomaly.detectors.running.detector import EXPECTED, Reading
from anomaly.detectors.running.distance import RunningDistance
from anomaly.detectors.running.distance_notes import HEAVINESS, N_NOTES, DistanceNotes
from anomaly.detectors.running.novelty import RunningNovelty
from anomaly.detectors.running.preparation import BASE, N_LAYERS, ORIGIN, TAMED, UNEXPLAINED, VALUE, Preparation
from anomaly.detectors.running.relations import RunningRelations
from anomaly.detectors.running.waits import FrozenValues, NewCategories
from anomaly.program import Program
from anomaly.stats.peak_tail import TAIL_SIZE, peak_surprisal

TIMES = 1800.0 * np.arange(600)
DETECTORS = {
    "season": (lambda saved: ClockSeason(48, saved), lambda times, layers: (times, layers.copy())),
    "novelty": (
        lambda saved: RunningNovelty(128, saved),
        lambda times, layers: (times, layers, layers[UNEXPLAINED], zeros(layers)),
    ),
    "relations": (RunningRelations, lambda _, layers: (layers,)),
    "distance": (RunningDistance, lambda _, layers: (layers[VALUE], layers[UNEXPLAINED])),
    "frozen": (FrozenValues, lambda times, layers: (times, layers, zeros(layers))),
    "bursts": (
        Bursts,
        lambda _, layers: (layers[VALUE], layers[UNEXPLAINED], as_distances(layers[VALUE]), np.zeros_like(layers)),
    ),
}


def zeros(layers):
    return np.zeros(layers.shape[1:])


def as_distances(values):
    known = np.isfinite(values)
    return np.array([0 * known, known, np.where(known, abs(values), 0).clip(max=1e30)], float)


def read(detector, *inputs, learn=True, as_program=False):
    reading = Reading.blank(*inputs[-1].shape[-2:])
    step = detector.step(*inputs, reading)
    (Program([step]) if as_program else step).run(learn)
    return reading


def prepared(rows):
    layers = np.empty((N_LAYERS, *rows.shape))
    Preparation().step(TIMES[: len(rows)], rows, np.zeros(rows.shape[1], int), layers).run(True)
    return layers


def eventful():
    """With a season, a relation, a counter, holes, a flat stretch and an absurd value."""
    rng = np.random.default_rng(0)
    wave = 10 * np.sin(TIMES * 2 * np.pi / 86_400) + rng.normal(size=600)
    rows = np.c_[wave, 2 * wave + 0.1 * rng.normal(size=600), rng.poisson(9, 600).cumsum()]
    rows[rng.random(rows.shape) < 0.03] = np.nan
    rows[400:440, 0], rows[300, 1], rows[520:530, 1] = 1.5, 1e200, 90
    return rows


@pytest.mark.parametrize("name", DETECTORS)
def test_judging_changes_nothing_and_saved_arrays_resume_exactly(name):
    (make, inputs), layers = DETECTORS[name], prepared(eventful())
    whole, detector = read(make(None), *inputs(TIMES, layers)), make(None)
    assert np.isfinite(whole.columns).all() and whole.largest.max() > 9
    for at in range(len(TIMES)):
        detector = make(detector.arrays()) if at % 37 == 0 else detector
        point = TIMES[at : at + 1], layers[:, at : at + 1].copy()
        for learn in (False, True):
            reading = read(detector, *inputs(*point), learn=learn, as_program=True)
            np.testing.assert_array_equal(reading.strangeness[0], whole.strangeness[at])


def test_preparation_gives_rises_for_a_counter_and_leaves_a_gauge():
    rows = np.c_[np.random.default_rng(0).poisson(9, 600).cumsum(), CLEAN["walk"](np.random.default_rng(0), (600, 1))]
    layers = prepared(rows)[:, 40:]
    np.testing.assert_array_equal(layers[VALUE], np.c_[np.diff(rows[39:, 0]), rows[40:, 1]])
    np.testing.assert_allclose(layers[BASE] + layers[ORIGIN] + layers[TAMED], rows[40:])


def test_novelty_keeps_the_fading_mean_gap_at_each_lag():
    layers, detector = prepared(CLEAN["ar1"](np.random.default_rng(1), (600, 1))), RunningNovelty(128)
    read(detector, TIMES, layers, layers[UNEXPLAINED], zeros(layers))
    values = layers[TAMED, 12:, 0]
    gaps = np.array([np.abs(values[lag:] - values[:-lag])[-450:] for lag in range(1, 129)])
    for kept, (width, measured) in zip(detector.arrays()["0"][0, 1:], [(12, gaps), (32, np.sqrt(gaps))], strict=True):
        np.testing.assert_allclose(kept, lfilter([1 / width], [1, 1 / width - 1], measured)[:, -1], rtol=1e-4)


def test_relations_expect_what_least_squares_does():
    rng = np.random.default_rng(2)
    causes = rng.normal(size=(600, 2))
    rows = np.c_[causes, causes @ [2, -1] + 5 + 0.1 * rng.normal(size=600)]
    design = np.c_[causes, np.ones(600)]
    fitted = design @ np.linalg.lstsq(design, rows[:, 2])[0]
    expected = read(RunningRelations(), prepared(rows)).columns[EXPECTED, 400:, 2]
    np.testing.assert_allclose(expected, fitted[400:], atol=0.06)


def test_the_peak_tail_is_exponential_over_the_higher_half_of_the_block_peaks():
    scores, tail = np.random.default_rng(3).exponential(size=48 * 16), np.zeros(TAIL_SIZE)
    for score in scores:
        peak_surprisal(tail, score, 0.1, 7.0, 0.5, 1e9, False, True)
    peaks = np.sort(scores.reshape(48, 16).max(axis=1))
    beyond_bar = np.log(2 * 16) + (20 - peaks[23]) / ((peaks[24:] - peaks[23]).mean() + 0.1) - 7
    assert peak_surprisal(tail, 20.0, 0.1, 7.0, 0.5, 1e9, False, False) == pytest.approx(np.log(1e4) + beyond_bar)


def test_a_waits_probability_is_that_of_outlasting_the_longest_exponential_one_so_many_times():
    codes = np.r_[0, 1, 2, np.zeros(50), 3][:, None]
    waits = np.random.default_rng(4).exponential(size=(400_000, 16))
    simulated = (waits[:, 0] > 50 / 25 * waits[:, 1:].max(axis=1)).mean()
    assert np.exp(-read(NewCategories(), codes).largest[-1]) == pytest.approx(simulated, rel=0.05)


def notes_on(rows):
    notes, distances = np.zeros((N_NOTES, *rows.shape)), RunningDistance().run(rows, True).columns
    DistanceNotes().step(rows, np.full(rows.shape, np.inf), distances, notes).run(True)
    return notes


def test_only_far_values_that_come_one_by_one_count_as_heavy_tails():
    rng = np.random.default_rng(5)
    heavy = rng.lognormal(size=3000)
    in_spells = heavy * np.repeat(rng.choice([1, 1, 4], 100), 30)
    gaussian, lognormal, spells = notes_on(np.c_[rng.normal(size=3000), heavy, in_spells])[HEAVINESS, 1000:].mean(
        axis=0
    )
    distances = RunningDistance().run(heavy[:, None], True).largest
    lone = (distances[1:] > 3) & (distances[1:] < 6) & (distances[:-1] < 3)
    assert lognormal == pytest.approx(100 * (lone.mean() - 0.005), rel=0.15)
    assert gaussian < 0.1 and spells == 0


def test_noise_that_swings_from_side_to_side_has_no_teeth():
    rows = np.random.default_rng(6).laplace(size=(600, 300))
    assert np.count_nonzero(prepared(rows)[UNEXPLAINED] == 0) <= 1
