import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from anomaly.detectors.hampel import hampel, rolling_median
from anomaly.errors import InputError, SettingError


def plain_rolling_median(values, window):
    median, mad = np.full((2, len(values)), np.nan)
    rows = np.flatnonzero(~np.isnan(values))
    half = min(window, (len(rows) - 1) // 2)
    for place, row in enumerate(rows if len(rows) >= 3 else []):
        first = np.clip(place - half, 0, len(rows) - 2 * half - 1)
        nearby = values[rows[first : first + 2 * half + 1]]
        median[row] = np.median(nearby)
        mad[row] = np.median(np.abs(nearby - median[row]))
    return np.array([median, mad])


CELLS = st.one_of(st.sampled_from([np.nan, 0.0, 1.0, 1e150]), st.floats(-100, 100))


@given(st.lists(st.lists(CELLS, max_size=60), min_size=1, max_size=4), st.integers(1, 20))
def test_many_series_with_holes_and_ties_match_a_plain_twin(series, window):
    edges = np.cumsum([0, *map(len, series)])
    wanted = np.hstack([plain_rolling_median(np.array(values), window) for values in series])
    assert_array_equal(rolling_median(np.concatenate(series), edges, window, sloped=False), wanted)


def plain_rise(window):
    """Over the width of `window`, by its Theil-Sen slope, shrunk by Sen's standard error."""
    stride = 1 + (len(window) - 1) // 32
    points = window[::stride]
    earlier, later = np.triu_indices(n := len(points), 1)
    slopes = np.sort((points[later] - points[earlier]) / ((later - earlier) * stride))
    rank = max(int(len(slopes) - np.sqrt(n * (n - 1) * (2 * n + 5) / 18)) // 2, 0)
    slope, error = np.median(slopes), (slopes[-1 - rank] - slopes[rank]) / 2
    return len(window) * (slope - error**2 / slope) if error < abs(slope) else 0.0


@pytest.mark.parametrize("window", [1, 4, 10, 40])
def test_the_ends_of_many_series_are_carried_round_along_their_trend(window):
    rng = np.random.default_rng(window)
    series = [rng.normal(size=n) + rng.choice([0, 0.5]) * np.arange(n) for n in [90, 90, 0, 7, 2, 700, 30, 91]]
    series[1][10:60], series[5][rng.random(700) < 0.1] = 4.0, np.nan
    edges = np.cumsum([0, *map(len, series)])
    found = np.array(rolling_median(np.concatenate(series), edges, window))
    for values, start in zip(series, edges, strict=False):
        rows = np.flatnonzero(~np.isnan(values))
        if half := min(window, max(len(rows) - 1, 0) // 2):
            first, last = values[rows[: 2 * half + 1]], values[rows[-2 * half - 1 :]]
            padded = np.hstack([first[-half:] - plain_rise(first), values[rows], last[:half] + plain_rise(last)])
            assert_allclose(found[:, start + rows], plain_rolling_median(padded, half)[:, half:-half], atol=1e-12)


@pytest.mark.parametrize("window", [1, 5, 50])
def test_the_interior_is_exact_whatever_the_ends_do(window):
    values = np.random.default_rng(0).normal(size=400).cumsum()
    values[150:220] = 3.0
    inside = slice(window, -window)
    assert_array_equal(np.array(hampel(values, window)[:2])[:, inside], plain_rolling_median(values, window)[:, inside])


def test_interior_rows_match_r_on_french_mortality(data_dir):
    keys = ["Age", "Sex", "Year"]
    rates = pl.read_csv(data_dir / "reference/fr_mortality.csv").sort(keys)["Mortality"].to_numpy().reshape(-1, 184)
    reference = pl.read_csv(data_dir / "reference/hampel_fr.csv.gz", schema_overrides={"mad": pl.String}).sort(keys)
    median, mad, flags = np.array([hampel(series) for series in rates]).transpose(1, 0, 2)
    surprisal = (0.6744898 * (rates - median) / mad) ** 2 / 2 + np.log(2 * np.pi) / 2
    for name, ours in {"median": median, "mad": mad, "surprisal": surprisal, "flag_k3": flags}.items():
        theirs = reference[name].to_numpy().astype(float).reshape(-1, 184)
        assert_allclose(ours[:, 7:-7], theirs[:, 7:-7], rtol=1e-10, err_msg=name)


@pytest.mark.parametrize("row", [0, 1, -1])
def test_a_spike_at_an_end_is_found(row):
    series = np.random.default_rng(1).normal(size=(200, 40))
    series[:, row] += 12
    assert np.mean([hampel(values).anomaly[row] for values in series]) >= 0.98


@pytest.mark.parametrize("slope", [0, 0.1, 0.5, 5])
def test_a_trend_is_flagged_no_more_at_its_ends_than_noise_is_in_the_middle(slope):
    noise = np.random.default_rng(2).normal(size=(1000, 30))
    usual = np.mean([hampel(values).anomaly[7:-7] for values in noise])
    assert np.mean([hampel(values + slope * np.arange(30)).anomaly[[0, -1]] for values in noise]) < 1.3 * usual


def test_a_straight_line_is_its_own_median():
    assert_allclose(hampel(np.arange(30) * 2.0).median, np.arange(30) * 2.0)


def test_holes_and_tiny_series_are_not_judged():
    result = hampel([1, None, 2, 1.5, 90], window=10**30)
    assert result.anomaly.tolist() == [False, False, False, False, True]
    assert np.isnan(result.median[1])
    assert np.isnan(hampel([1.0, 2.0]).median).all()


@pytest.mark.parametrize("setting", [{"window": 0}, {"window": 2.5}, {"window": True}, {"k": -1}, {"k": np.nan}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(SettingError, match=f"^{next(iter(setting))} "):
        hampel([1.0, 2.0, 3.0], **setting)


@pytest.mark.parametrize(
    ("values", "cause"), [([], "empty"), ([1, np.inf], "row 1"), (["a"], "not a number"), (np.eye(3), "one series")]
)
def test_bad_values_are_refused(values, cause):
    with pytest.raises(InputError, match=cause):
        hampel(values)
