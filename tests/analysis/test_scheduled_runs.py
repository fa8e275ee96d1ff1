"""A job whose runs vary is not flagged and hides nothing, but an odd or missing run is. Nor is a pump flagged."""

import numpy as np
import polars as pl
import pytest

import anomaly

DAY = 288


def with_job(days, every=DAY, seed=0, columns=1):
    """Five-minute data, and the starts of the runs."""
    random = np.random.default_rng(seed)
    values, starts = random.normal(100, 1, (days * DAY, columns)), np.arange(20, days * DAY - 9, every)
    starts += random.integers(0, 4, len(starts))
    values[starts, :2] += 40 * random.lognormal(0, 0.3, (len(starts), 1))
    return values, starts


def judged(values, **options):
    times = np.datetime64("2024-01-01", "ms") + np.arange(len(values)) * 300_000
    return anomaly.times(pl.DataFrame(values).with_columns(time=times), **options)


def flagged(values, **options):
    return set(judged(values, **options).table["anomaly"].arg_true())


@pytest.mark.parametrize("columns", [1, 3])
@pytest.mark.parametrize(("days", "every"), [(7, DAY), (14, DAY), (60, DAY), (14, DAY // 3), (20, 131)])
def test_a_lesser_spike_off_the_schedule_is_flagged_and_the_runs_are_not(days, every, columns):
    values, starts = with_job(days, every, columns=columns)
    values[spike := starts[4] + every // 2, 0] += 15
    found = flagged(values)
    assert spike in found
    assert not found & set(starts)
    assert len(found) <= 4


@pytest.mark.parametrize("seed", range(4))
def test_a_job_that_ends_in_a_restart_is_known_in_both_its_parts(seed):
    random = np.random.default_rng(seed)
    values, starts = random.normal(100, 1, 21 * DAY), np.arange(30, 21 * DAY, DAY) + random.integers(0, 5, 21)
    for start, length in zip(starts, random.integers(3, 6, 21), strict=True):
        values[start : start + length] += random.uniform(48, 72)
        values[start + length : start + length + 2] = 0
    values[outage := starts[9] + 100] = 0
    found = flagged(values)
    assert outage in found
    assert len(found) <= 4


def test_a_job_of_working_days_is_known_over_the_weekend():
    values, starts = with_job(28)
    values[starts[np.arange(28) % 7 >= 5]] = 100
    assert not flagged(values) & set(starts)


def test_a_run_of_many_times_the_size_is_flagged():
    values, starts = with_job(21)
    values[starts[9]] += 300
    assert flagged(values) & set(starts) == {starts[9]}


def test_the_first_run_of_a_new_job_is_flagged():
    values, starts = with_job(30)
    values[starts[:10]] = 100
    assert flagged(values, period=0) & set(starts) == {starts[10]}


def test_six_nights_in_two_months_are_no_job():
    values, starts = with_job(60)
    values[np.r_[starts[:30], starts[36:]]] = 100
    assert flagged(values) >= set(starts[30:36])


def test_a_job_that_the_baseline_lacks_is_flagged():
    values, starts = with_job(20)
    values[starts[:8]] = 100
    assert flagged(values, baseline=8 * DAY) >= set(starts[8:])


def test_the_band_takes_in_the_runs_and_stays_narrow_between_them():
    values, starts = with_job(14)
    _, lower, upper = judged(values).findings.bands["column_0"]
    assert (upper[starts] >= values[starts, 0]).all()
    assert np.median(upper - lower) < 10


def test_each_series_has_its_own_schedule():
    (first, starts), second = with_job(14), np.random.default_rng(1).normal(100, 1, (14 * DAY, 1))
    second[starts[:3]] += 40
    times = np.tile(np.datetime64("2024-01-01", "ms") + np.arange(14 * DAY) * 300_000, 2)
    table = pl.DataFrame({"time": times, "host": np.repeat(["a", "b"], 14 * DAY), "load": np.r_[first, second][:, 0]})
    flags = anomaly.times(table).table["anomaly"].to_numpy().reshape(2, -1)[:, starts]
    assert flags.sum(axis=1).tolist() == [0, 3]


def with_long_job(days, seed, length=12, size=30, every=DAY, swing=10):
    """On a daily wave. Its runs vary in start, length and size; gives their rows too."""
    random = np.random.default_rng(seed)
    values = random.normal(100 + swing * np.sin(np.arange(days * DAY) * 2 * np.pi / DAY))
    starts = np.arange(40, days * DAY - 4 * length, every)
    starts += random.integers(-3, 4, len(starts))
    runs = [slice(start, start + round(length * random.uniform(0.75, 1.25))) for start in starts]
    for run in runs:
        values[run] += size * random.uniform(0.8, 1.2)
    return values, runs


@pytest.mark.parametrize(
    ("days", "job"),
    [
        (4, {}),
        (7, {}),
        (7, {"length": 40}),
        (7, {"size": -60, "length": 4}),
        (7, {"every": DAY // 4, "length": 6}),
        (7, {"every": 12, "length": 2}),
        (30, {"every": 7 * DAY, "length": 20}),
    ],
)
def test_runs_of_all_lengths_get_no_more_flags_than_noise_does(days, job):
    assert sum(len(flagged(with_long_job(days, seed, **job)[0])) for seed in range(5)) <= 12


def test_so_do_those_of_a_counter_and_of_a_series_with_holes():
    values, runs = with_long_job(7, 0)
    assert len(flagged(values.cumsum())) <= 3
    values[np.random.default_rng(0).random(len(values)) < 0.03] = values[runs[4].start - 5 : runs[4].stop + 5] = np.nan
    assert len(flagged(values)) <= 3


@pytest.mark.parametrize("length", [1, 12])
def test_a_run_that_does_not_come_is_flagged_and_named(length):
    values, runs = with_long_job(14, 1, length)
    values[runs[9]] = with_long_job(14, 1, length, size=0)[0][runs[9]]
    episodes = judged(values).episodes.filter(pl.col("reason").str.contains("misses a scheduled run"))
    (start,) = episodes["start"].to_numpy()
    assert abs((start - np.datetime64("2024-01-01")) / np.timedelta64(5, "m") - runs[9].start) <= 6
    assert not judged(values, direction="up").anomalies["reason"].str.contains("misses").any()


@pytest.mark.parametrize("days", [7, 10, 21])
def test_a_weekend_is_no_missed_run(days):
    values, runs = with_long_job(days, 2, swing=0)
    for run in runs[5::7] + runs[6::7]:
        values[run] = np.random.default_rng(run.start).normal(100, 1, run.stop - run.start)
    assert len(flagged(values)) <= 3


def test_a_run_that_goes_on_too_long_is_flagged_where_it_should_have_ended():
    values, runs = with_long_job(14, 3)
    values[runs[8].stop : runs[8].start + 60] += 30
    found = flagged(values)
    assert found >= set(range(runs[8].start + 45, runs[8].start + 60))
    assert not found & set(range(runs[8].start, runs[8].start + 12))


def test_a_full_run_each_week_is_ordinary_but_not_a_single_one():
    values, runs = with_long_job(28, 4)
    for run in [*runs[2::7], runs[12]]:
        values[run] += 70
    found = flagged(values)
    assert [day for day, run in enumerate(runs) if found & set(range(run.start, run.stop))] == [12]


def test_a_job_that_never_varies_is_judged_finely():
    values = np.random.default_rng(5).normal(100, 1, (10, DAY))
    values[:, 40:52] += 60
    values[6, 45] += 9
    assert 6 * DAY + 45 in flagged(values.ravel())


def test_a_job_hides_no_shift_of_level():
    values, runs = with_long_job(7, 6)
    values[(shift := runs[4].stop + 100) :] += 6
    assert flagged(values) & set(range(shift - 2, shift + 3))


@pytest.mark.parametrize("gap", [0, 2, 5])
@pytest.mark.parametrize("size", [30, 300])
def test_an_outage_just_after_a_run_is_flagged_and_the_run_is_not(gap, size):
    values, runs = with_long_job(21, 7, size=size)
    values[outage := slice(runs[12].stop + gap, runs[12].stop + gap + 6)] = 0
    found = flagged(values, direction="down")
    assert found >= set(range(outage.start, outage.stop))
    assert runs[12].start + 2 not in flagged(values)


@pytest.mark.parametrize("hours_later", [2, 4, 15])
def test_a_job_blinds_no_hour_of_the_day(hours_later):
    random = np.random.default_rng(8)
    values = random.normal(100, 1, (30, 24))
    values[:, 3] += 50 * random.uniform(0.7, 1.3, 30)
    values.ravel()[(start := 20 * 24 + 3 + hours_later) : start + 8] -= 20
    times = np.datetime64("2024-01-01", "ms") + np.arange(values.size) * 3_600_000
    assert anomaly.times(pl.DataFrame({"time": times, "load": values.ravel()})).table["anomaly"][start + 3]


def test_a_job_that_grows_for_good_is_flagged_once():
    values, runs = with_long_job(21, 9)
    for run in runs[12:]:
        values[run] += 300
    found = flagged(values)
    assert [day for day, run in enumerate(runs) if run.start + 2 in found] == [12]


def test_a_run_that_dies_early_is_flagged():
    values, runs = with_long_job(21, 10, length=30)
    lost = slice(runs[12].start + 2, runs[12].stop)
    values[lost] = with_long_job(21, 10, length=30, size=0)[0][lost]
    assert lost.start + 8 in flagged(values)


def test_an_hourly_job_may_skip_one_hour_of_each_day():
    values, runs = with_long_job(14, 11, length=2, every=24, swing=0)
    for run in runs[5::12]:
        values[run] = 100
    assert len(flagged(values)) <= 4


def pump(rng, n):
    """It rests at 0, and runs for a few rows or for dozens."""
    on = np.zeros(n, bool)
    for start in rng.choice(n, n // 300, replace=False):
        on[start : start + 1 + int(rng.exponential(8))] = True
    return on * rng.normal(50, 1, n)


def test_the_brief_runs_of_a_pump_are_as_ordinary_as_its_long_ones():
    counts = [len(anomaly.times(pump(np.random.default_rng(seed), 8640)).episodes) for seed in range(7)]
    assert max(counts) <= 4


def test_they_hide_no_run_at_another_height():
    values = pump(np.random.default_rng(1), 8640)
    values[4000] = 150
    assert anomaly.times(values).table["anomaly"][4000]


@pytest.mark.parametrize(("tick", "swing", "fallen", "length"), [(1, 2, -127, 8), (0.01, 0, 0, 200)])
def test_long_outages_do_not_excuse_brief_ones(tick, swing, fallen, length):
    rng = np.random.default_rng(0)
    values = tick * np.round(rng.normal(20 + swing * np.sin(np.arange(8640) * 2 * np.pi / DAY), 0.1) / tick)
    starts = rng.permutation(np.arange(100, 8200, 500) + rng.integers(0, 250, 17))
    for start in starts[:5]:
        values[start : start + length] = fallen
    values[starts[5:]] = fallen
    assert anomaly.times(values).table["anomaly"].to_numpy()[starts[5:]].all()


@pytest.mark.parametrize(("per_day", "days", "length"), [(24, 200, 5), (24, 365, 5), (1, 200, 1)])
def test_a_monthly_job_is_ordinary_but_not_in_mid_month(per_day, days, length):
    times = np.datetime64("2022-01-03", "ms") + np.arange(days * per_day) * (86_400_000 // per_day)
    running = times - times.astype("M8[M]") < np.timedelta64(length * 24 // per_day, "h")
    values = np.random.default_rng(1).normal(20, 1, len(times)) + 50 * running
    values[stray := 102 * per_day] += 50
    flags = anomaly.times(pl.DataFrame({"time": times, "load": values})).table["anomaly"].to_numpy()
    assert flags[stray]
    assert not flags[running].any()
