import numpy as np
import polars as pl
import pytest
from nightly_data import DAY, FAULTS, JOBS, nightly
from polars.testing import assert_frame_equal

from anomaly import watch


def judged(values, **options):
    times = (np.datetime64("2024-03-04", "m") + 5 * np.arange(len(values))).astype("M8[us]")
    return watch(pl.DataFrame({"t": times, "y": values}), refit_every=96, **options).table


def flags(values):
    return judged(values)["anomaly"].fill_null(False).to_numpy()


@pytest.mark.parametrize("job", JOBS)
def test_the_runs_of_a_job_are_not_flagged_and_leave_the_band_narrow(job):
    table = judged(nightly(np.random.default_rng(0), 12, JOBS[job])[0])[4 * DAY :]
    assert table["anomaly"].sum() <= 0.002 * len(table)
    by_day = (table["upper"] - table["expected"]).to_numpy().reshape(-1, DAY)
    assert by_day[:, 90:].max() < 12


@pytest.mark.parametrize("job", ["both", "outage"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_of_a_job_or_beside_it_stands_out(job, fault):
    values, rows = nightly(np.random.default_rng(1), 11, JOBS[job], fault)
    found = flags(values)
    assert found[rows].any() and found[4 * DAY : 10 * DAY].sum() <= 4


def test_a_job_is_found_in_the_growth_of_a_counter():
    assert flags(nightly(np.random.default_rng(2), 10, JOBS["both"])[0].cumsum())[4 * DAY :].sum() <= 4


def test_days_off_are_flagged_once():
    rng = np.random.default_rng(3)
    values = rng.normal(100, 2, 21 * DAY)
    for day in np.flatnonzero(np.arange(21) % 7 < 5):
        values[day * DAY + 60 + rng.integers(-4, 5) + np.arange(6)] += 60
    nights = flags(values).reshape(-1, DAY)[:, 50:80].sum(axis=1)
    assert nights[5] == 1 and nights[6:].sum() <= 1


def test_a_job_that_has_stopped_excuses_no_later_run():
    rng = np.random.default_rng(4)
    values = np.r_[nightly(rng, 6, JOBS["both"])[0], nightly(rng, 8, JOBS["both"])[0]]
    values[6 * DAY : 13 * DAY] = np.tile(100 + 20 * np.sin(np.arange(DAY) * 2 * np.pi / DAY), 7)
    values[6 * DAY : 13 * DAY] += rng.normal(0, 2, 7 * DAY)
    nights = flags(values).reshape(-1, DAY)[:, 50:80].sum(axis=1)
    assert nights[4:13].tolist() == [0, 0, 1, 0, 0, 0, 0, 0, 0] and nights[13]


@pytest.mark.parametrize("job", ["both", "outage"])
def test_a_run_is_flagged_just_when_it_leaves_its_band_and_by_no_later_value(job):
    values, rows = nightly(np.random.default_rng(5), 6, JOBS[job], "large")
    whole = judged(values, alpha=0.01)
    seen = whole.drop_nulls("anomaly")
    assert (seen["anomaly"] == ~seen["y"].is_between(seen["lower"], seen["upper"])).all()
    for cut in (3 * DAY - 1, 3 * DAY + 1, 4 * DAY + 62, rows.start + 2, rows.stop, rows.stop + 1):
        assert_frame_equal(judged(values[:cut], alpha=0.01), whole[:cut], check_exact=True)


def test_other_series_and_their_jobs_change_nothing():
    rng = np.random.default_rng(6)
    values = [nightly(rng, 6, JOBS[job])[0] for job in ("both", "outage")] + [rng.normal(size=6 * DAY)]
    table = pl.DataFrame({"s": np.repeat(list("abc"), 6 * DAY), "y": np.concatenate(values)})
    together = watch(table, by="s", period=DAY, refit_every=96).table["probability"].to_list()
    assert together == [p for one in values for p in watch(one, period=DAY, refit_every=96).table["probability"]]
