"""Streams that mostly rest: amounts among zeros, rare flags and slow counters."""

import numpy as np
import pytest
from feeding import START, as_points, flagged, noise, verdicts_on

from anomaly import Store

ALPHA = 1e-4


def amounts(count, share, seed):
    rng = np.random.default_rng(seed)
    return rng.lognormal(size=count) * (rng.random(count) < share)


def times_alpha(streams):
    return sum(len(flagged(verdicts)) for verdicts in streams) / sum(map(len, streams)) / ALPHA


@pytest.mark.parametrize("share", [0.1, 0.02])
def test_skewed_amounts_among_zeros_get_about_alpha(share):
    assert times_alpha([verdicts_on(amounts(3000, share, seed), preset="light") for seed in range(30)]) <= 3.5


@pytest.mark.parametrize("preset", ["default", "light"])
@pytest.mark.parametrize("share", [0.1, 0.02])
def test_huge_amounts_and_error_codes_among_zeros_are_flagged(preset, share):
    values = amounts(3000, share, 0)
    values[[2000, 2300, 2600, 2900]] = 100, -999, 100, -999
    assert set(flagged(verdicts_on(values, preset=preset))) >= {2000, 2300, 2600, 2900}


@pytest.mark.parametrize("spell", [np.full(40, 2.0), amounts(40, 1, 1)], ids=["stuck", "busy"])
def test_a_spell_of_usual_amounts_with_no_zeros_is_flagged(spell):
    assert flagged(verdicts_on(np.r_[amounts(3000, 0.1, 0), spell], preset="light")[3000:])


def test_the_range_of_an_amount_ends_where_flags_begin(store):
    model = store.model("m", preset="light")
    model.ingest_many(as_points(amounts(3000, 0.1, 0)))

    def reasons_at(value):
        [point] = as_points([value], first=3000)
        return [reason for reason in model.score(point).reasons if reason.version == "distance"]

    upper = reasons_at(1e4)[0].upper
    assert reasons_at(1.01 * upper) and not reasons_at(0.99 * upper)


@pytest.mark.parametrize(("second", "size", "news"), [(700, 1, False), (700, 999, True), (2500, 1, True)])
def test_the_second_rise_of_a_flag_is_news_only_if_it_is_late_or_of_another_size(second, size, news):
    values = np.zeros(3000)
    values[[300, second]] = 1, size
    assert flagged(verdicts_on(values, preset="light")) == [300, second][: 1 + news]


@pytest.mark.parametrize("preset", ["default", "light"])
@pytest.mark.parametrize("burst", [[40], [20, 20, 20], [0.3, 0.5, 0.2], [9, 0, 12, 0, 0, 8]], ids=str)
def test_a_second_burst_of_errors_is_flagged_from_its_first_point(preset, burst):
    errors, starts = np.zeros(1000), np.array([300, 900])
    errors[starts[:, None] + np.arange(len(burst))] = burst
    assert set(starts) <= set(flagged(verdicts_on(errors, preset=preset)))


def test_a_rare_flag_is_not_news_to_each_forest_in_turn():
    for seed in (9003, 9004, 9005):
        ones = np.random.default_rng(seed).random(2500) < 0.005
        assert set(flagged(verdicts_on(ones))) <= set(np.flatnonzero(ones)[:2].tolist())


@pytest.mark.parametrize("seed", [1, 4, 8, 11])
def test_forests_add_no_false_alarm_to_the_first_rise_of_a_rare_flag(seed):
    ones = np.random.default_rng(seed).random(2500) < 0.005
    assert flagged(verdicts_on(ones)) == [ones.argmax()]


def slow_counter(rate, jitter, seed, surge=0, **settings):
    rng = np.random.default_rng(seed)
    times = START + 300 * np.arange(5000) + rng.uniform(-jitter, jitter, 5000)
    rises = rng.poisson(rate * np.diff(times, prepend=times[0]) / 300)
    rises[-1] += surge
    points = [{"timestamp": time, "n": n} for time, n in zip(times.tolist(), rises.cumsum().tolist(), strict=True)]
    with Store(":memory:") as store:
        return store.model("m", preset="light", **settings).ingest_many(points)


@pytest.mark.parametrize(("rate", "jitter", "types"), [(0.1, 30, {"n": "counter"}), (0.02, 0, {})])
def test_a_slow_counter_gets_about_alpha_and_its_surge_is_flagged(rate, jitter, types):
    streams = [slow_counter(rate, jitter, seed, surge=10, column_types=types) for seed in range(12)]
    assert all(verdicts.pop().anomaly for verdicts in streams)
    assert times_alpha(streams) <= 3


@pytest.mark.parametrize(("share", "seed", "count"), [(0.1, 308, 7000), (0.3, 303, 18_000), (1, 314, 10_000)])
def test_large_amounts_that_come_by_chance_are_no_cycle_that_stops(share, seed, count):
    verdicts = verdicts_on(amounts(50_000, share, seed)[:count], preset="light")
    assert not any(reason.version == "frozen" for verdict in verdicts for reason in verdict.reasons)


@pytest.mark.parametrize("level", [1.0, 230.0])
def test_each_outage_of_a_flat_column_is_flagged(level):
    values, starts = np.full(6000, level), np.array([400, 900, 1700, 2300, 3400, 3900, 5200])
    values[starts[:, None] + np.arange(3)] = 0
    assert set(starts) <= set(flagged(verdicts_on(values, preset="light")))


@pytest.mark.parametrize("preset", ["default", "light"])
@pytest.mark.parametrize("width", [1, 4])
def test_after_a_long_calm_the_first_eight_bursts_of_errors_are_flagged(preset, width):
    rng = np.random.default_rng(0)
    errors, starts = np.zeros(5500), 2500 + np.r_[0, rng.integers(150, 400, 7).cumsum()]
    errors[starts[:, None] + np.arange(width)] = rng.integers(20, 40, (8, width))
    assert set(starts) <= set(flagged(verdicts_on(errors, preset=preset)))


def test_amounts_that_begin_after_a_long_calm_are_soon_ordinary():
    assert len(flagged(verdicts_on(np.r_[np.zeros(2500), amounts(3000, 0.02, 0)], preset="light")[3500:])) <= 1


@pytest.mark.parametrize(("turns", "seed"), [(0.5, 8), (0.1, 102), (0.1, 106)])
def test_a_forest_takes_neither_state_of_a_switch_for_strange(turns, seed):
    switch = (np.random.default_rng(seed).random(3000) < turns).cumsum() % 2
    assert flagged(verdicts_on(switch)) == []


def test_amounts_beside_a_noisy_column_get_about_alpha_and_a_huge_one_is_flagged():
    streams = [np.c_[amounts(3000, 0.02, seed), noise(3000, 2, 100 + seed)] for seed in range(20)]
    for rows in streams:
        rows[-1, 0] = 60
    streams = [verdicts_on(rows, preset="light") for rows in streams]
    assert all(verdicts.pop().anomaly for verdicts in streams)
    assert times_alpha(streams) <= 3.5
