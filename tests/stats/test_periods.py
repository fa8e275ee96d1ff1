import numpy as np
import pytest
from clean_data import CLEAN

from anomaly.stats.periods import _hann_overlap, find_periods


def periods_of(values, candidates=()):
    return find_periods(np.asarray(values, dtype=float), np.array([0, len(values)]), candidates)


def wave(count, period, height):
    return height * np.sin(np.arange(count) * 2 * np.pi / period)


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


def _from(rng, shape):
    return np.arange(shape[0])[:, None] - rng.integers(shape[0])


SEASONLESS = {name: make for name, make in CLEAN.items() if name != "wave"} | {
    "level shifts": lambda rng, shape: (
        rng.normal(size=shape) + 10 * (_from(rng, shape) > 0) - 5 * (_from(rng, shape) > 0)
    ),
    "spike": lambda rng, shape: rng.normal(size=shape) + 1e6 * (_from(rng, shape) == 0),
    "curve": lambda rng, shape: np.ones(shape) * _from(rng, shape) ** 2,
    "walk in noise": lambda rng, shape: 3 * rng.normal(size=shape) + rng.normal(size=shape).cumsum(axis=0),
}


@pytest.mark.parametrize("kind", SEASONLESS)
def test_a_period_is_rarely_invented(kind):
    rng = np.random.default_rng(1)
    cases = [((30, 1), (4, 12)), ((200, 1), (24,)), ((800, 1), (7, 365)), ((200, 6), (12,))] * 50
    assert sum(bool(periods_of(SEASONLESS[kind](rng, shape), candidates)) for shape, candidates in cases) <= 1


@pytest.mark.parametrize("share", [0.03, 0.12])
@pytest.mark.parametrize("count", [4500, 8640])
def test_spells_that_keep_no_hours_make_no_week(count, share):
    for seed in range(5):
        running = np.repeat(np.random.default_rng(seed).random(count // 10) < share, 10)
        assert periods_of(250 * running + noise(count, seed), (288, 2016)) == ()


@pytest.mark.parametrize("period", [2, 5, 17, 50, 288])
def test_a_clear_wave_or_pattern_is_found_unprompted(period):
    count = max(12 * period, 200)
    cosine = 10 * np.cos(np.arange(count) * 2 * np.pi / period)
    assert periods_of(cosine + noise(count)) == (period,)
    assert periods_of(np.resize(8 * noise(period, 1), count) + noise(count)) == (period,)


def test_regular_pulses_are_a_season_but_three_spikes_are_not():
    assert periods_of(12 * (np.arange(1000) % 50 == 3) + noise(1000)) == (50,)
    assert periods_of(40 * (np.arange(300) % 100 == 3) + noise(300)) == ()


@pytest.mark.parametrize("candidates", [(), (24, 168)])
def test_a_week_is_found_beside_a_day_only_when_it_adds_something(candidates):
    daily = wave(1200, 24, 5) + noise(1200)
    assert periods_of(daily, candidates) == (24,)
    assert periods_of(daily + 4 * (np.arange(1200) // 24 % 7 > 4), candidates) == (24, 168)


@pytest.mark.parametrize("period", [7, 12, 25])
def test_the_true_period_beats_a_candidate_that_is_its_multiple_or_neighbour(period):
    assert periods_of(wave(1000, period, 5) + noise(1000), (24, 168)) == (period,)


def test_a_faint_season_keeps_the_length_that_the_calendar_gives():
    assert {periods_of(wave(3000, 288, 1) + noise(3000, seed), (288, 2016)) for seed in range(20)} == {(288,)}


def test_two_cycles_confirm_a_strong_candidate():
    waves = (np.roll(wave(864, 288, 10), 14 * seed)[:600] + noise(600, seed) for seed in range(20))
    assert {periods_of(values, (288, 2016)) for values in waves} == {(288,)}


TICKS = np.arange(1000)
TROUBLES = {
    "absurd value": 1e200 * (TICKS == 400),
    "burst": 1e4 * (abs(TICKS - 400) < 6),
    "level shift": 100 * (TICKS > 400),
    "steep ramp": 50.0 * TICKS,
    "holes": np.where(noise(1000, 2) > 0.6, np.nan, 0),
    "outage": np.where(abs(TICKS - 400) < 100, np.nan, 0),
}


@pytest.mark.parametrize("trouble", TROUBLES)
def test_a_season_is_seen_through_trouble(trouble):
    assert periods_of(wave(1000, 24, 5) + noise(1000) + TROUBLES[trouble]) == (24,)


def test_a_season_without_noise_has_one_period():
    assert periods_of(wave(1000, 24, 5) + TICKS, (24, 168)) == (24,)
    assert periods_of(TICKS % 24 < 8, (24, 168)) == (24,)


def test_many_short_series_together_show_what_one_cannot():
    values = noise(500 * 48) + wave(500 * 48, 12, 1.0)
    assert periods_of(values[:48], (12,)) == ()
    assert find_periods(values, np.arange(501) * 48, (12,)) == (12,)


@pytest.mark.parametrize("values", [[], [1.0], [np.nan] * 50, [3.0] * 50, [1.7e308, -1.7e308, *noise(60)]])
def test_series_with_nothing_to_show_have_no_period(values):
    assert periods_of(values, (7,)) == ()


MONTHLY = {
    "december": [0] * 11 + [600],
    "retail": [-150, -120, 0, 20, 40, 10, -30, -40, 20, 60, 200, 600],
    "sine": wave(12, 12, 200),
}


@pytest.mark.parametrize("shape", MONTHLY)
@pytest.mark.parametrize("count", [24, 30, 36])
def test_two_or_three_years_of_months_show_their_season_despite_growth_and_a_spike(shape, count):
    months = np.arange(count)
    sales = 1000 + np.resize(MONTHLY[shape], count) + 5 * months
    found = [periods_of(sales + 20 * noise(count, seed) + 400 * (months == seed % count), (12,)) for seed in range(60)]
    assert found.count((12,)) >= 54


@pytest.mark.parametrize("count", [12, 500])
def test_one_seasonal_series_or_column_among_many_is_enough(count):
    values = noise(200 * count).reshape(count, 200)
    for expected in (), (7,):
        assert find_periods(values.ravel(), np.arange(count + 1) * 200, (7, 365)) == expected
        assert periods_of(values.T, (7, 365)) == expected
        values[3] += 5 * (np.arange(200) % 7 > 4)


@pytest.mark.parametrize("seed", [2, 5, 11, 20, 25])  # rounding leaves these no variance within a phase
def test_a_cycle_with_no_noise_is_not_taken_for_a_suggested_multiple(seed):
    series = np.tile(noise(4, seed), 1250)
    assert find_periods(np.tile(series, 3), np.arange(4) * 5000, (24, 168)) == (4,)


@pytest.mark.parametrize("length", [8, 9, 130, 1001])
def test_the_taper_is_the_autocorrelation_of_a_hann_window(length):
    window, lags = np.hanning(length), length // 3 + 2
    plain = np.correlate(window, window, "full")[length - 1 :][:lags]
    np.testing.assert_allclose(_hann_overlap(length, lags), 4 * plain, rtol=1e-10)


def test_a_few_absurd_values_raise_no_warning_in_the_test_for_swelling():
    values = 1e-8 * (20 + wave(900, 24, 5) + noise(900))
    values[-4:] = 1e308
    assert periods_of(values, (24, 168)) == (24,)
