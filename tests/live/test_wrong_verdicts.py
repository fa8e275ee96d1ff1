"""The ways in which detectors fail their users, each on a live model at its defaults."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from feeding import START, as_points, flagged, noise, verdicts_on

from anomaly import SettingError, Store
from anomaly.live.settings import FORESTS

DAY = 288
both_presets = pytest.mark.parametrize("preset", ["default", "light"])


def alerts(verdicts):
    return [at for at, verdict in enumerate(verdicts) if verdict.alert]


def blamed(verdict):
    return {(reason.column, reason.version) for reason in verdict.reasons}


def wave(days, seed=0):
    return 50 - 30 * np.cos(np.arange(days * DAY) * 2 * np.pi / DAY) + noise(days * DAY, 1, seed)[:, 0]


def counter(count, seed=0):
    return np.random.default_rng(seed).poisson(100, count).cumsum().astype(float)


def test_values_each_in_range_are_flagged_when_their_relation_breaks():
    load, miss, other = noise(1000, 3).T
    rows = np.c_[load, other, 3 * load + 0.1 * miss]
    rows[900] = 1.0, 0.0, -3.0
    verdicts = verdicts_on(rows)
    assert flagged(verdicts) == [900]
    assert blamed(verdicts[900]) == {("c0", "relations"), ("c2", "relations")}
    assert {reason.column: round(reason.expected) for reason in verdicts[900].reasons} == {"c0": -1, "c2": 3}


def test_a_missing_partner_breaks_no_relation(store):
    load = noise(800, 1)[:, 0]
    model = store.model("m")
    model.ingest_many(as_points(np.c_[load, 3 * load + 0.01 * noise(800, 1, 1)[:, 0]]))
    assert not model.score({"c0": 2.0}).anomaly and model.score({"c0": 2.0, "c1": 0.0}).anomaly


@both_presets
def test_a_night_time_value_at_the_daily_peak_is_flagged_alone(preset):
    values, peak = wave(5), 4 * DAY + DAY // 2
    values[peak] = 20
    assert flagged(verdicts_on(values, preset=preset)) == [peak]


@both_presets
def test_a_morning_rise_that_does_not_come_is_flagged(preset):
    office = np.tile(np.repeat([20.0, 80.0, 20.0], DAY // 3), 6) + noise(6 * DAY, 1)[:, 0]
    morning = 5 * DAY + DAY // 3
    office[morning : morning + DAY // 3] -= 60
    verdicts = verdicts_on(office, preset=preset)
    first = next(at for at in alerts(verdicts) if at >= 3 * DAY)
    assert morning <= first <= morning + 6 and blamed(verdicts[first]) == {("c0", "time_of_day")}
    assert verdicts[first].reasons[0].expected > 70


@both_presets
def test_a_step_that_comes_every_day_is_ordinary_from_the_third(preset):
    office = np.tile(np.repeat([20.0, 80.0, 20.0], DAY // 3), 10) + noise(10 * DAY, 1)[:, 0]
    assert flagged(verdicts_on(office, preset=preset)[2 * DAY :]) == []


def test_a_quiet_weekend_is_ordinary_from_the_second():
    hours = np.arange(24 * 28)
    busy = (hours % 24 >= 8) & (hours % 24 < 18) & (hours // 24 % 7 < 5)
    with Store(":memory:") as store:
        verdicts = store.model("m").ingest_many(as_points(20 + 60 * busy + noise(len(hours), 1)[:, 0], step=3600))
    assert flagged(verdicts[24 * 8 :]) == []


@pytest.mark.parametrize(("timezone", "quiet"), [("Europe/Paris", True), ("UTC", False)])
def test_seasons_follow_the_local_clock_through_its_change(store, timezone, quiet):
    paris = ZoneInfo("Europe/Paris")
    times = datetime(2024, 3, 23, tzinfo=paris).timestamp() + 300 * np.arange(11 * DAY)
    busy = np.array([8 <= datetime.fromtimestamp(time, paris).hour < 18 for time in times])
    values = 20 + 60 * busy + noise(len(times), 1)[:, 0]
    points = [{"timestamp": time, "x": value} for time, value in zip(times.tolist(), values.tolist(), strict=True)]
    verdicts = store.model("m", timezone=timezone).ingest_many(points)
    assert (flagged(verdicts[7 * DAY :]) == []) == quiet


@both_presets
def test_a_frozen_sensor_is_one_incident_each_time(preset):
    rows = noise(1500)
    rows[500:700, 1], rows[1200:1300, 1] = 0.3, -0.2
    verdicts = verdicts_on(rows, preset=preset)
    first, second = alerts(verdicts)
    assert 503 <= first <= 510 and 1203 <= second <= 1230
    assert blamed(verdicts[first]) == {("c1", "frozen")}


@both_presets
def test_a_new_category_is_flagged_after_a_stable_set_and_an_id_never_is(store, preset):
    modes = np.random.default_rng(0).choice(["auto", "manual", "off"], 600).tolist()
    modes[500] = modes[550] = "fault"
    points = [point | {"mode": modes[at], "id": f"n{at}"} for at, point in enumerate(as_points(noise(600)))]
    verdicts = store.model("m", preset=preset).ingest_many(points)
    assert flagged(verdicts) == [500]
    assert [(reason.column, reason.value) for reason in verdicts[500].reasons] == [("mode", "fault")]


@both_presets
@pytest.mark.parametrize("scale", [1.0, 0.37])
def test_a_counter_is_judged_by_its_rate_through_resets_and_gaps(store, preset, scale):
    totals = counter(1500)
    totals[1200:] += 300
    totals[600:] -= totals[599]
    points = as_points(scale * totals)
    verdicts = store.model("m", preset=preset).ingest_many(points[:900] + points[920:])
    assert flagged(verdicts) == [1180]
    assert verdicts[1180].reasons[0].expected == pytest.approx(scale * (totals[1199] + 100), abs=10)


def test_a_counter_that_stops_is_flagged():
    totals = counter(800)
    totals[600:] = totals[599]
    assert alerts(verdicts_on(totals)) == [600]


def test_one_bad_reading_of_a_counter_flags_no_other_point():
    totals = counter(900)
    totals[500], totals[700] = 1e7, 0
    assert flagged(verdicts_on(totals)) == [500]


def test_a_counter_with_no_times_is_judged_by_its_rise():
    arrivals = iter(START + np.random.default_rng(0).lognormal(0, 2, 2000).cumsum())
    with Store(":memory:", clock=lambda: float(next(arrivals))) as store:
        assert flagged(store.model("m").ingest_many({"total": total} for total in counter(900).tolist())) == []


def test_a_gauge_that_began_by_rising_is_judged_by_its_level_again():
    values = 50 - 30 * np.cos(np.arange(1500) * 2 * np.pi / 400) + 0.01 * noise(1500, 1)[:, 0]
    values[1000] = 0
    verdicts = verdicts_on(values)
    assert verdicts[1000].anomaly and len(alerts(verdicts)) == 1


def test_a_gauge_can_be_declared_so_that_a_fall_is_no_reset():
    totals = counter(700)
    totals[600:] -= totals[599]
    assert alerts(verdicts_on(totals, column_types={"c0": "gauge"})) == [600]


@both_presets
@pytest.mark.parametrize("change", ["level", "spread"])
def test_a_change_too_small_for_one_point_is_found_over_many(preset, change):
    found = 0
    for seed in range(10):
        values = noise(1300, 1, seed)[:, 0]
        values[1200:] = values[1200:] + 3 if change == "level" else values[1200:] * 3
        found += len([at for at in alerts(verdicts_on(values, preset=preset)) if at >= 1200]) == 1
    assert found >= 9


def test_a_new_shape_within_the_usual_range_is_flagged():
    ticks = np.arange(1500)
    values = np.sin(ticks * 2 * np.pi / np.where(ticks < 1300, 20, 31)) + 0.05 * noise(1500, 1)[:, 0]
    values[1300:] = np.sin((ticks[1300:] - 1300) * 2 * np.pi / 31) + 0.05 * noise(200, 1)[:, 0]
    verdicts = verdicts_on(values)
    [first] = alerts(verdicts)
    assert 1300 <= first <= 1320 and blamed(verdicts[first]) == {("c0", "novelty")}


@both_presets
@pytest.mark.parametrize("size", [12, 100, 1e6, 1e200])
def test_a_spike_flags_only_its_own_point_though_it_stays_in_the_windows(preset, size):
    values = wave(5)
    values[[1000, 1300]] += size, 25
    assert flagged(verdicts_on(values, preset=preset)) == [1000, 1300]


def test_a_heavy_tailed_column_does_not_hide_a_spike_in_another():
    rows = np.c_[np.exp(2 * noise(1500, 1)), noise(1500, 1, 1)]
    rows[1400, 1] += 12
    assert "c1" in [reason.column for reason in verdicts_on(rows)[1400].reasons]


def test_spikes_that_keep_coming_stay_flagged_and_stop_alerting_until_something_new():
    values = noise(1500, 1)[:, 0]
    places = np.arange(400, 1200, 110)
    values[places] += 30
    values[1300:] += 30
    verdicts = verdicts_on(values)
    assert set(places.tolist()) <= set(flagged(verdicts))
    *of_spikes, of_shift = alerts(verdicts)
    assert of_spikes == places[:5].tolist() and 1300 <= of_shift < 1310


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"direction": {"c0": "down"}}, [300, 350]),
        ({"direction": {"*": "up", "c1": "down"}}, [200, 350]),
        ({"min_deviation": {"c1": 25}}, [200, 350]),
    ],
)
def test_direction_and_min_deviation_can_be_set_for_each_column(settings, expected):
    rows = noise(400)
    rows[200, 0], rows[300, 1], rows[350, 1] = 20, 20, -30
    assert flagged(verdicts_on(rows, **settings)) == expected


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("seasonal", "length"), [(False, 200), (False, 600), (True, 200)])
def test_coming_back_from_the_harmless_side_is_no_alarm_but_going_past_the_old_level_is(sign, seasonal, length):
    values = wave(7) if seasonal else noise(7 * DAY, 1)[:, 0]
    values[1000 : 1000 + length] -= 40
    values[1040 + length] += 90
    settings = {"preset": "light", "direction": "up" if sign > 0 else "down", "versions": {"time_of_day": seasonal}}
    assert flagged(verdicts_on(sign * values, **settings)) == [1040 + length]


def test_a_rise_to_an_old_level_is_news_once_the_low_one_has_long_been_normal():
    values = noise(2600, 1)[:, 0]
    values[200:2500] -= 40
    assert alerts(verdicts_on(values, preset="light", direction="up"))[-1] == 2500


@pytest.mark.parametrize(
    ("settings", "stuck_at", "told"),
    [({"direction": "up"}, 50, True), ({"min_deviation": 5}, 50, True), ({"direction": "up"}, 0, False)],
)
def test_filters_let_a_frozen_sensor_through_unless_it_stuck_on_the_harmless_side(settings, stuck_at, told):
    values = 50 + noise(700, 1)[:, 0]
    values[600:] = stuck_at
    reasons = set().union(*map(blamed, verdicts_on(values, preset="light", **settings)[600:]))
    assert (("c0", "frozen") in reasons) == told


@pytest.mark.parametrize("reading_error", [0, 1])
def test_a_sawtooth_is_ordinary_from_its_second_tooth_and_a_deeper_fall_is_not(reading_error):
    heap = 100 + np.random.default_rng(0).gamma(4, 0.1, (20, 90)).cumsum(axis=1).ravel()
    heap[1620:1710] -= 30
    verdicts = verdicts_on(heap + reading_error * noise(1800, 1)[:, 0], preset="light")
    assert alerts(verdicts[:1700]) == [90, 1620]


def test_jumps_that_repeat_but_soon_fade_are_no_sawtooth():
    values = noise(1500, 1)[:, 0] + 40 * 0.9 ** (np.arange(1500) % 300) * (np.arange(1500) >= 300)
    assert alerts(verdicts_on(values, preset="light")) == [300, 600, 900, 1200]


@pytest.mark.parametrize(("level", "step"), [(0, 0.05), (0, -1e-6), (1, -0.02)])
def test_a_first_step_from_zero_or_one_is_flagged_whatever_its_unit(level, step):
    assert alerts(verdicts_on(np.repeat([level, level + step], [300, 20]), preset="light")) == [300]


def test_heavy_tailed_noise_gets_about_the_default_alpha():
    streams = np.random.default_rng(0).lognormal(size=(30, 3000))
    assert sum(len(flagged(verdicts_on(each, preset="light"))) for each in streams) <= 3.5 * 1e-4 * streams.size


def test_the_time_of_day_adds_no_false_alarms_to_heavy_tails_that_are_sampled_often(store):
    values = np.random.default_rng(1).lognormal(size=20_000)
    assert len(flagged(store.model("m", preset="light").ingest_many(as_points(values, step=60)))) <= 8


def compressor(cycles, on, off):
    """Its power, and where each cycle starts."""
    rng = np.random.default_rng(0)
    lengths = (rng.lognormal(0, 0.2, (cycles, 2)) * [off, on]).astype(int)
    running = np.repeat(np.tile([False, True], cycles), lengths.ravel())
    power = np.where(running, rng.normal(120, 4, len(running)), rng.normal(2, 0.1, len(running)))
    return power, lengths.ravel().cumsum()[::2]


def test_a_machine_that_cycles_is_ordinary_from_its_ninth_start_unless_it_draws_more():
    power, starts = compressor(30, on=15, off=200)
    power[starts[-1] : starts[-1] + 5] += 90
    found = flagged(verdicts_on(power))
    assert min(at for at in found if at >= starts[8]) == starts[-1]


@pytest.mark.parametrize("level", [2, 120])
def test_a_machine_that_stops_cycling_is_flagged_though_its_values_are_usual(level):
    power, _ = compressor(60, on=15, off=30)
    verdicts = verdicts_on(np.r_[power, level * (1 + 0.03 * noise(150, 1)[:, 0])], preset="light")
    [first] = alerts(verdicts[1000:])
    assert first + 1000 > len(power) and blamed(verdicts[first + 1000]) == {("c0", "frozen")}


def test_a_heap_that_is_no_longer_collected_is_flagged():
    growth = np.random.default_rng(0).gamma(8, 2, (66, 40))
    heap = 200 + np.r_[growth[:60].cumsum(axis=1).ravel(), growth[60:].cumsum()]
    assert [at > 2440 for at in alerts(verdicts_on(heap, preset="light")) if at > 500] == [True]


def test_a_coarse_battery_gauge_is_ordinary_from_its_second_charge():
    charge = np.round(100 - np.random.default_rng(0).gamma(5, 0.012, (5, 1000)).cumsum(axis=1).ravel())
    assert flagged(verdicts_on(charge, preset="light")[1100:]) == []


def test_a_charge_that_takes_many_points_is_ordinary_from_the_tenth_unless_it_is_far_quicker():
    rng = np.random.default_rng(0)
    cycles = [np.r_[-rng.gamma(4, 0.05, 20 * n), np.full(n, 4.0)] for n in rng.integers(13, 18, 14)]
    ends = np.cumsum([len(cycle) for cycle in cycles])
    moves = np.concatenate(cycles)
    moves[-5:] *= 4
    verdicts = verdicts_on(np.round(90 + moves.cumsum()), preset="light")
    bursts = [at for at, verdict in enumerate(verdicts) if ("c0", "burst") in blamed(verdict)]
    assert set(np.searchsorted(ends, bursts, "right")) >= set(range(8))
    assert min(at for at in bursts if at >= ends[8]) in (len(moves) - 5, len(moves) - 4)


def test_a_pump_that_keeps_no_hours_is_seldom_wrong_for_the_hour():
    rng, wrong, no_forests = np.random.default_rng(0), 0, dict.fromkeys(FORESTS, False)
    for _ in range(4):
        running = np.repeat(np.arange(400) % 2, rng.gamma(3, 13, 400).astype(int))[:12_000]
        verdicts = verdicts_on((0.2 + 15 * running) * rng.normal(1, 0.03, len(running)), versions=no_forests)
        wrong += sum(("c0", "time_of_day") in blamed(verdict) for verdict in verdicts[2000:])
    assert wrong <= 8  # in 40,000 points, twice alpha


def test_a_short_nightly_job_that_does_not_run_is_flagged(store):
    minutes = np.arange(8 * 1440)
    load = 10 + 2 * noise(len(minutes), 1)[:, 0] + 70 * ((minutes % 1440 // 40 == 3) & (minutes < 7 * 1440))
    verdicts = store.model("m").ingest_many(as_points(load, step=60))[7 * 1440 :]
    [first] = alerts(verdicts)
    assert 120 <= first < 160 and blamed(verdicts[first]) == {("c0", "time_of_day")}


def with_jobs(count, starts, heights=60.0, seed=0):
    load = 10 + 2 * noise(count, 1, seed)[:, 0]
    load[starts] += heights
    return load


@both_presets
@pytest.mark.parametrize("imported", [0, 11 * DAY])
def test_the_load_of_a_nightly_job_is_flagged_at_another_hour(store, preset, imported):
    strays = [12 * DAY + 160, 14 * DAY + 250]
    points = as_points(with_jobs(16 * DAY, np.add.outer([*range(24, 16 * DAY, DAY), *strays], range(6))))
    model = store.model("m", preset=preset)
    if imported:
        model.load_history(points[:imported])
    verdicts = model.ingest_many(points[imported:])[11 * DAY - imported :]
    assert [11 * DAY + at for at in alerts(verdicts)] == strays


def test_a_crash_loop_long_ago_excuses_no_spike(store):
    load = with_jobs(4600, [*range(1000, 1120, 10), 4500])
    verdict = store.model("m", preset="light", versions={"novelty": False}).ingest_many(as_points(load, step=10))[4500]
    assert ("c0", "distance") in blamed(verdict)


def test_a_steady_job_of_varying_size_is_ordinary_unless_it_is_far_larger(store):
    starts = np.arange(5, 7000, 30)
    heights = np.append(np.random.default_rng(1).normal(60, 18, len(starts) - 1), 200)
    verdicts = store.model("m", preset="light").ingest_many(as_points(with_jobs(7000, starts, heights), step=10))
    far = [at for at in starts[20:] if {"distance", "burst"} & {version for _, version in blamed(verdicts[at])}]
    assert far == [starts[-1]]


def uneven_heap():
    growth = np.random.default_rng(0).gamma(8, 2, (80, 40))
    growth[60::2] *= 2
    return 200 + growth.cumsum(axis=1).ravel()


@pytest.mark.parametrize(
    "values",
    [
        with_jobs(4000, np.arange(5, 4000, 20), np.repeat([80, 30], [150, 50])),
        with_jobs(4000, np.r_[5:4000:15, 3006:4000:15]),
        uneven_heap(),
    ],
    ids=["smaller", "longer", "uneven"],
)
def test_a_cycle_that_changes_has_not_stopped(store, values):
    verdicts = store.model("m", preset="light").ingest_many(as_points(values, step=10))
    assert not any(("c0", "frozen") in blamed(verdict) for verdict in verdicts)


def test_verdicts_on_routines_are_the_same_after_each_reopening(tmp_path):
    load = with_jobs(13 * DAY, [*range(24, 13 * DAY, DAY), 12 * DAY + 160])
    cycles = np.r_[compressor(90, on=15, off=30)[0][: 12 * DAY], 2 + 0.1 * noise(DAY, 1)[:, 0]]
    points, found = as_points(np.c_[load, cycles]), []
    for start in range(0, len(points), 170):
        with Store(tmp_path) as store:
            found += store.model("m", preset="light").ingest_many(points[start : start + 170])
    whole = verdicts_on(np.c_[load, cycles], preset="light")
    assert [verdict.probability for verdict in found] == [verdict.probability for verdict in whole]
    assert set().union(*map(blamed, found[12 * DAY :])) >= {("c0", "distance"), ("c1", "frozen")}


def test_a_setting_for_one_column_keeps_those_of_the_others(store):
    model = store.model("m", direction="up")
    model.configure(direction={"a": "down", "b": "both"})
    model.configure(direction={"b": None})
    assert model.metadata()["settings"]["direction"] == {"*": "up", "a": "down"}
    with pytest.raises(SettingError, match=r"direction.*both, up or down"):
        model.configure(direction={"a": "sideways"})


@pytest.mark.parametrize(("flat", "glitch"), [(0, 65_535), (0, 1e200), (320, 1e200)])
def test_a_glitch_hides_no_small_change_later(flat, glitch):
    found = 0
    for seed in range(8):
        values = noise(1500, 1, seed)[:, 0]
        values[:flat], values[300] = 0, glitch
        values[1400:] += 3
        found += bool(flagged(verdicts_on(values, preset="light")[1400:]))
    assert found >= 7


def test_equal_readings_at_the_start_do_not_hide_a_later_freeze():
    values = 50 + noise(1100, 1)[:, 0]
    values[:5], values[1000:] = 0, 50
    assert len(alerts(verdicts_on(values, preset="light")[1000:])) == 1


def test_a_late_second_category_does_not_hide_a_third(store):
    modes = ["ok"] * 1600
    modes[100], modes[1500] = "warn", "fault"
    assert store.model("m", preset="light").ingest_many({"mode": mode} for mode in modes)[1500].anomaly


def test_a_gauge_that_rose_at_the_start_and_then_held_is_flagged_when_it_falls():
    battery = np.r_[np.arange(0, 101, 5.0), np.full(679, 100.0)]
    battery[600:] = 3
    assert verdicts_on(battery, preset="light")[600].anomaly


@pytest.mark.parametrize("step", [1.0, 0.7])
def test_a_perfectly_steady_counter_with_uneven_times_is_quiet(store, step):
    times = START + 60 * np.arange(5000) + noise(5000, 1)[:, 0] / 100
    points = [{"timestamp": time, "n": at * step} for at, time in enumerate(times.tolist())]
    assert flagged(store.model("m", preset="light").ingest_many(points)) == []


def test_a_counter_that_is_reset_at_once_or_arrives_late_is_still_a_counter(store):
    totals = counter(900)
    totals[:4] += 5000
    totals[500:] -= totals[499]
    points = as_points(totals)
    points.insert(703, points.pop(700))
    assert flagged(store.model("m", preset="light").ingest_many(points)) == []


def test_a_counter_that_slowed_across_a_gap_is_below_what_was_expected(store):
    totals = counter(700)
    totals[611:] -= 900
    points = as_points(totals)
    verdict = store.model("m", preset="light", direction="down").ingest_many(points[:600] + points[611:])[600]
    assert verdict.reasons[0].expected == pytest.approx(totals[599] + 1200, abs=40)


def test_a_clean_schedule_that_is_not_kept_is_flagged(store):
    hours = np.arange(480) % 24
    heating = np.where((hours >= 7) & (hours < 22), 21.0, 17.0)
    heating[415:] = 17
    [first] = alerts(store.model("m", preset="light").ingest_many(as_points(heating, step=3600))[72:])
    assert 415 <= first + 72 <= 417


@both_presets
def test_a_nightly_job_is_ordinary_from_the_third_night_unless_far_larger(preset):
    values = 10 + noise(9 * DAY, 1)[:, 0]
    values[24::DAY] += 200
    values[24 + 8 * DAY] += 1000
    assert flagged(verdicts_on(values, preset=preset)[2 * DAY :]) == [24 + 6 * DAY]


@pytest.mark.parametrize("trouble", ["glitch", "shift"])
def test_relations_recover_from_trouble_and_blame_no_partner_for_a_spike(trouble):
    load, miss = noise(900).T
    rows = np.c_[load, 2 * load + 0.05 * miss]
    rows[800], rows[850, 1] = (1, -2), 500
    rows[14 if trouble == "glitch" else slice(300, None), 1] += 999
    verdicts = verdicts_on(rows)
    assert ("c1", "relations") in blamed(verdicts[800]) and blamed(verdicts[850]) == {("c1", "distance")}


def test_ordinary_amounts_among_zeros_are_seldom_flagged_and_a_huge_one_is():
    rng, false = np.random.default_rng(7), 0
    for _ in range(20):
        amounts = rng.exponential(size=1001) * (rng.random(1001) < 0.1)
        amounts[-1] = 40
        *others, last = flagged(verdicts_on(amounts[:, None], preset="light"))
        assert last == 1000
        false += len(others)
    assert false <= 4 * 20_000 * 1e-4


@both_presets
def test_an_hourly_job_that_rests_at_weekends_is_missed_only_on_a_weekday(preset):
    hours = (START + 300 * np.arange(5 * 7 * DAY)) / 3600
    weekend, stop = (hours // 24 + 3) % 7 >= 5, 29 * DAY
    assert not weekend[stop - DAY : stop + DAY].any()
    runs = (hours % 1 < 1 / 12) & ~weekend & (np.arange(len(hours)) < stop)
    verdicts = verdicts_on((10 + 50 * runs + noise(len(hours), 1)[:, 0])[: stop + 48], preset=preset)
    news = [at for at, verdict in enumerate(verdicts) if verdict.anomaly and verdict.versions["novelty"].anomaly]
    assert stop <= min(at for at in news if at > 14 * DAY) < stop + 48


def test_an_incident_does_not_hide_its_like_a_week_later():
    for seed in range(6):
        values, again = noise(19 * DAY, 1, seed)[:, 0], 17 * DAY + 23 * seed
        for begin in (again - 7 * DAY, again):
            values[begin : begin + 60] += 0.2 * np.arange(60)
        assert any(again <= at < again + 60 for at in alerts(verdicts_on(values, preset="light")))


def switching(speeds, count, mean_stay, seed):
    rng = np.random.default_rng(seed)
    turns = rng.integers(1, len(speeds), count).cumsum() % len(speeds)
    return np.repeat(np.array(speeds, float)[turns], rng.geometric(1 / mean_stay, count))[:count]


@both_presets
@pytest.mark.parametrize(("speeds", "jitter"), [([800, 1500, 2400], 0), ([0, 1000], 0), ([0, 1450], 0.02)])
def test_each_error_code_of_a_switching_machine_is_flagged(preset, speeds, jitter):
    values, codes = switching(speeds, 4000, 40, 0) * (1 + jitter * noise(4000, 1)[:, 0]), range(3000, 4000, 200)
    values[codes] = -999
    verdicts = verdicts_on(np.c_[noise(4000, 7, 1), values], preset=preset)
    assert all(("c7", "burst") in blamed(verdicts[at]) and not verdicts[at + 1].anomaly for at in codes)
    assert verdicts[codes[-1]].reasons[0].lower == pytest.approx(speeds[0], abs=5)


def test_an_error_code_below_skewed_amounts_is_flagged_though_they_rise_much_further():
    amounts = 300 * np.exp(noise(3000, 1))
    amounts[-1] = -999
    assert verdicts_on(amounts, preset="light")[-1].anomaly


def test_a_new_top_speed_is_learned():
    verdicts = verdicts_on(
        np.r_[switching([0, 800], 3000, 40, 0), switching([0, 800, 1500], 3000, 40, 1)], preset="light"
    )
    bursts = [at for at, verdict in enumerate(verdicts) if ("c0", "burst") in blamed(verdict) and at >= 3000]
    assert bursts and bursts[-1] - bursts[0] < 9


def test_the_first_two_among_rare_counts_is_ordinary():
    counts = (np.random.default_rng(0).random(3000) < 0.05).astype(float)
    counts[-1] = 2
    assert not verdicts_on(counts, preset="light")[-1].anomaly


@pytest.mark.parametrize(("rate", "jitter"), [(0.5, 0), (0.05, 5), (0.1, 5)])
def test_the_next_count_of_a_slow_counter_is_not_taken_for_an_error_code(rate, jitter):
    beyond = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        points = as_points(rng.poisson(rate, 4000).cumsum())
        for point in points:
            point["timestamp"] += rng.uniform(-jitter, jitter)
        with Store(":memory:") as store:
            verdicts = store.model("errors", preset="light", column_types={"c0": "counter"}).ingest_many(points)
        beyond += sum(blamed(verdict) == {("c0", "burst")} for verdict in verdicts)
    assert beyond <= 2


def test_minus_one_among_small_counts_is_flagged():
    counts = np.random.default_rng(0).poisson(0.5, 3000).astype(float)
    counts[-1] = -1
    assert blamed(verdicts_on(counts, preset="light")[-1]) == {("c0", "burst")}


def test_one_more_replica_than_ever_is_not_taken_for_an_error_code():
    replicas = np.r_[switching([4, 5], 3000, 40, 0), np.full(20, 5), np.full(20, 6)]
    assert not flagged(verdicts_on(replicas, preset="light")[3000:])
