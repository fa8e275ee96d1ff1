"""A few days of data have nights, which are no changes."""

import numpy as np
import polars as pl

import anomaly


def reasons(values):
    times = np.datetime64("2024-01-01", "ms") + np.arange(len(values)) * 300_000
    return anomaly.times(pl.DataFrame({"time": times, "y": values})).table["reason"].fill_null("")


def daylight(length):
    return np.sin(np.arange(length) * 2 * np.pi / 288)


def wander(rng, length, rows):
    return np.convolve(rng.normal(size=length + rows - 1), np.ones(rows), "valid") / np.sqrt(rows)


def test_traffic_is_calmer_at_night_without_a_flag_but_a_noisy_noon_has_one():
    noisy_noons = 0
    for rng in map(np.random.default_rng, range(10)):
        level = 500 * (1.2 + daylight(450))
        traffic = rng.poisson(level * np.exp(0.08 * wander(rng, 450, 20))).astype(float)
        assert not reasons(traffic).str.contains("variance").any()
        traffic[320:400] += rng.normal(0, 250, 80)
        noisy_noons += reasons(traffic)[320:400].str.contains("noisier").any()
    assert noisy_noons >= 7


def test_two_nights_without_sun_are_not_frozen_but_a_stuck_noon_is():
    for rng in map(np.random.default_rng, range(10)):
        power = 5000 * daylight(600).clip(0) * (0.8 + 0.35 * wander(rng, 600, 30)).clip(0.1, 1)
        assert not reasons(power).str.contains("frozen").any()
        power[340:400] = 1234.0
        assert "frozen at 1,234" in reasons(power)[370]


def test_power_in_the_last_hour_of_a_night_is_flagged():
    for rng in map(np.random.default_rng, range(4)):
        power = 5000 * daylight(4032).clip(0) * (0.8 + 0.35 * wander(rng, 4032, 30)).clip(0.1, 1)
        power[-10:] = 7500
        assert "shifts up to a level of about 7,500, from the usual 0" in reasons(power)[-10]
