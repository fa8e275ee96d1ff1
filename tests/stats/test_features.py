import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plain_features import hurst, plain_features

from anomaly import features
from anomaly.errors import InputError, SettingError
from anomaly.stats.features import FEATURE_NAMES, SEASONAL_FEATURES, feature_matrix, undefined_reasons
from anomaly.stats.features.decomposition import ALTERNATING, FEWEST_CYCLES, SHORTEST_PERIOD
from anomaly.stats.features.names import UNIT_POWERS
from anomaly.stats.stl import decompose

KEYS = ["Concession", "Type", "ATC2"]
SEARCHED = {"lambda_guerrero": 1e-3, "coef_hurst": 2e-3}


def end_to_end(series):
    return np.concatenate(series, dtype=float), np.cumsum([0, *map(len, series)])


def seasonal(n, period, seed=0):
    ticks, noise = np.arange(n), np.random.default_rng(seed).normal(size=n)
    return (50 + 20 * ticks / n) * (1 + 0.2 * np.sin(2 * np.pi * ticks / (period or 9)) + 0.03 * noise)


def disagreements(found, expected):
    return {
        name: (found[name], value)
        for name, value in expected.items()
        if not abs(found[name] - value) <= SEARCHED.get(name, 1e-9 + 1e-7 * abs(value))
    }


def reason(values, period):
    ragged = end_to_end([values])
    return undefined_reasons(*ragged, period, feature_matrix(*ragged, period))[0]


def test_prescriptions_match_r_and_only_three_series_lack_a_feature(data_dir):
    reference = pl.read_csv(data_dir / "reference/pbs_features.csv", infer_schema_length=None)
    groups = pl.read_csv(data_dir / "reference/pbs.csv.gz").sort("Month").partition_by(KEYS, as_dict=True)
    keys = reference.select(KEYS).rows()
    ragged = end_to_end([groups[key]["Scripts"].to_numpy() for key in keys])
    matrix = feature_matrix(*ragged, 12)
    reasons = {key: why for key, why in zip(keys, undefined_reasons(*ragged, 12, matrix), strict=True) if why}
    assert tuple(reference.drop(KEYS).columns) == FEATURE_NAMES
    assert reasons == {
        ("General", "Co-payments", "R"): "all zeros",
        ("General", "Co-payments", "S"): "all zeros",
        ("General", "Safety net", "J06"): "only one value is not zero",
    }
    for key, row, expected in zip(keys, matrix, reference.drop(KEYS).iter_rows(named=True), strict=True):
        if key == ("General", "Co-payments", "D04"):
            # Zero after its first year: in R rounding decides these two, and here a stated rule.
            expected |= {"lambda_guerrero": 1.5, "stat_arch_lm": 0}
        if key not in reasons:
            assert not disagreements(dict(zip(FEATURE_NAMES, row, strict=True)), expected), key


@pytest.mark.parametrize(
    ("n", "period"), [(14, None), (150, None), (31, 2), (21, 4), (90, 7), (48, 24), (500, 24), (261, 52), (1200, 288)]
)
def test_other_periods_match_the_plain_definitions(n, period):
    rng = np.random.default_rng(n)
    spiked, paused = seasonal(n, period, 1), seasonal(n, period, 2)
    spiked[n // 3] *= 30
    paused[[0, n // 2, n // 2 + 1, -1]] = 0
    paused[n // 4 : n // 3] = 50
    for values in seasonal(n, period), spiked, paused, 100 + rng.normal(size=n).cumsum(), rng.normal(3, 1, n):
        found, expected = features(values, period), plain_features(values, period)
        assert not disagreements(found, expected)
        assert {name for name in found if np.isnan(found[name])} == set(found) - set(expected)


@pytest.mark.parametrize("n", [8, 100, 101, 103, 20_000])
def test_the_hurst_coefficient_matches_a_direct_search(n):
    noise, ticks = np.random.default_rng(n).normal(size=n), np.arange(n)
    for values in noise, noise.cumsum(), noise + 8 * ticks / n, noise + 8 * (ticks < n // 10):
        assert features(values)["coef_hurst"] == pytest.approx(hurst(values), abs=2e-3)


@pytest.mark.parametrize("period", [SHORTEST_PERIOD, 6, 7, 12, 24])
@pytest.mark.parametrize("cycles", [FEWEST_CYCLES, 6.5, 8, 11, 14.3])
def test_no_series_whose_seasonal_differences_alternate_has_a_strong_season_left(period, cycles):
    """If the form `weakness` is at least a multiple of the form `alternation`, it is positive wherever that is."""

    def fitted(columns):
        parts = decompose(columns.T.ravel(), [period], edges=np.arange(n + 1) * len(columns))
        both, remainder = (part.reshape(n, -1).T for part in (parts.season + parts.remainder, parts.remainder))
        return both - both.mean(axis=0), remainder - remainder.mean(axis=0)

    values = np.eye(n := int(cycles * period))
    detrended, (both, remainder) = fitted(values)[0], fitted(values[period:] - values[:-period])
    changes = detrended[period:] - detrended[:-period]
    lagged = changes[period:].T @ changes[:-period]
    alternation = ALTERNATING * changes.T @ changes - (lagged + lagged.T) / 2
    weakness = remainder.T @ remainder - (1 - 0.64) * both.T @ both
    assert any(np.linalg.eigvalsh(weakness - share * alternation)[0] > -1e-11 for share in (0.4, 0.3, 0.55, 0.2))


def test_a_season_that_grows_needs_two_differences_until_noise_hides_the_growth():
    ticks, noise = np.arange(120), np.random.default_rng(0).normal(size=120)
    series = [ticks * np.sin(ticks * np.pi / 6) + size * noise for size in (1, 3, 4, 6, 10, 20, 100)]
    found = [features(values, 12)["nsdiffs"] for values in series]
    assert found == [plain_features(values + 999, 12)["nsdiffs"] for values in series]
    assert set(found) == {0, 1, 2}


@pytest.mark.parametrize("unit", [1e-300, 1e-30, 1e30, 1e200, 1e306])
def test_the_unit_changes_only_the_features_that_carry_it(unit):
    values = seasonal(120, 12)
    found, expected = features(values * unit, 12), features(values, 12)
    for name, power in UNIT_POWERS.items():
        size = np.log10(abs(expected.pop(name))) + power * np.log10(unit)
        assert abs(found[name]) == pytest.approx(
            10.0**size if size < 308 else np.finfo(float).max, rel=1e-7, abs=1e-320
        )
    assert not disagreements(found, expected)


def test_a_large_offset_changes_only_the_features_that_look_at_zero():
    values = seasonal(120, 12).round(0)
    found, expected = features(values + 1e12, 12), features(values, 12)
    moved = {"nonzero_squared_cv", "lambda_guerrero", "shift_level_max"}
    assert set(disagreements(found, expected)) <= moved
    assert found["shift_level_max"] == pytest.approx(expected["shift_level_max"], abs=1e-3)


def test_holes_at_the_ends_are_dropped_and_those_inside_follow_the_season():
    values = seasonal(240, 12)
    whole = features(values, 12)
    assert features([np.nan, None, *values, np.nan], 12) == whole
    values[[30, *range(100, 112), 200]] = np.nan
    bridged = features(values, 12)
    for name in "seasonal_strength_year", "trend_strength", "acf1", "season_acf1":
        assert bridged[name] == pytest.approx(whole[name], abs=0.02)
    assert bridged["spikiness"] == pytest.approx(whole["spikiness"], rel=0.2)


def test_without_a_period_a_hole_is_a_straight_line():
    values = seasonal(60, None)
    values[20:25] = np.linspace(values[20], values[24], 5)
    expected = features(values)
    values[21:24] = np.nan
    assert set(disagreements(features(values), expected)) == {*SEASONAL_FEATURES, "nonzero_squared_cv"}


def test_a_hole_does_not_end_a_run_of_zeros():
    found = features([0, np.nan, 0, 0, 4, 0, 2, 6])
    assert (found["zero_run_mean"], found["zero_start_prop"], found["nonzero_squared_cv"]) == (2, 3 / 7, 0.25)


@pytest.mark.parametrize(
    ("values", "period", "why"),
    [
        ([], 4, "no values"),
        ([np.nan] * 9, None, "no values"),
        ([0] * 30, 4, "all zeros"),
        ([0.1] * 20 + [np.nan] + [0.1] * 20, 4, "constant"),
        ([3], None, "too short: 1 of the 4 steps needed"),
        (seasonal(23, 12), 12, "too short: 23 of the 24 steps needed"),
        (seasonal(5, 2), 10**9, "too short: 5 of the 2000000000 steps needed"),
        (np.linspace(0.1, 7, 50), 4, "an exact straight line"),
        ([0.1, 0.5, 0.2, 0.9] * 12, 4, "an exact pattern, with no noise"),
        ([3, -1, 4, -6, 2, -2], None, None),
        (seasonal(24, 12), 12, None),
        (seasonal(4, None), None, None),
        (seasonal(50, None), 1, None),
        (-seasonal(50, 7), 7, None),
    ],
)
def test_a_series_that_lacks_a_feature_is_given_the_cause(values, period, why):
    assert reason(values, period) == why


def test_a_constant_series_has_no_correlation_and_no_shift():
    found = features([0.1] * 30, 4)
    assert [found[name] for name in (*UNIT_POWERS, "lambda_guerrero", "longest_flat_spot")] == [0, 0, 0, 0, 0, 1, 30]
    assert np.isnan([found[name] for name in ("acf1", "trend_strength", "kpss_stat", "coef_hurst", "ndiffs")]).all()


def test_standardised_series_all_have_the_largest_coefficient_of_variation():
    rows = np.random.default_rng(0).normal(size=(50, 16))
    assert set(features(rows.T - rows.mean(axis=1))["nonzero_squared_cv"]) == {1e16}


AWKWARD = st.sampled_from([0, 1, -1, 0.1, np.nan, 1e-320, 1.7e308, -1.7e308]) | st.floats(-9, 9)


@given(st.lists(st.lists(AWKWARD, max_size=30), min_size=1, max_size=5), st.sampled_from([None, 2, 4, 12]))
def test_awkward_series_give_no_infinity_and_do_not_touch_their_neighbours(series, period):
    together = feature_matrix(*end_to_end(series), period)
    assert not np.isinf(together).any()
    np.testing.assert_array_equal(together, [list(features(values, period).values()) for values in series])


def test_threads_and_chunks_do_not_change_the_result():
    series = [seasonal(n, 288, n) for n in (700, 100_000, 0, 900, 40_000, 600, 0)]
    ragged = end_to_end(series)
    together = feature_matrix(*ragged, 288, threads=3)
    np.testing.assert_array_equal(together, feature_matrix(*ragged, 288, threads=1))
    np.testing.assert_array_equal(together[3], list(features(series[3], 288).values()))
    assert np.isnan(together).any(axis=1).tolist() == [not len(values) for values in series]


def test_series_of_any_library_give_the_same_floats():
    values = [3, 1, None, 4, 1, 5, 9, 2, 6, 5, 3, 5]
    expected = features(np.array(values, float), 3)
    masked = np.ma.masked_equal([value or -1 for value in values], -1)
    for given_as in values, masked, pl.Series(values), pd.Series(values), pd.Series(values, dtype="Int64"):
        assert features(given_as, 3) == expected
    assert tuple(expected) == FEATURE_NAMES
    assert {type(value) for value in expected.values()} == {float}


def test_an_array_and_a_frame_have_a_series_in_each_column():
    columns = {"a": seasonal(40, 4), "b": seasonal(40, 4, seed=1)}
    for table in np.array(list(columns.values())).T, pl.DataFrame(columns), pd.DataFrame(columns):
        assert {name: column[1] for name, column in features(table, 4).items()} == features(columns["b"], 4)
    assert features(np.empty((9, 0)))["acf1"].shape == (0,)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (["a", "b"], "real numbers"),
        ([1j, 2], "real numbers"),
        (np.arange(5).astype("datetime64[D]"), "real numbers"),
        ([[1, 2], [3]], "rows of one length"),
        (5, "one series"),
        (np.ones((2, 2, 2)), "shape"),
        ([[1, 2], [np.inf, 3]], r"y\[1, 0\] is infinite"),
    ],
)
def test_bad_values_are_refused_with_the_cause(values, words):
    with pytest.raises(InputError, match=words):
        features(values)


@pytest.mark.parametrize("period", [0, -4, 2.5, "12"])
def test_a_period_must_be_a_positive_whole_number(period):
    with pytest.raises(SettingError, match="period"):
        features([1, 2, 3], period)
