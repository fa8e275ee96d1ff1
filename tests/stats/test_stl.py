import numpy as np
import polars as pl
import pytest
from statsmodels.tsa.seasonal import MSTL, STL

from anomaly.errors import InputError, SettingError
from anomaly.stats.stl import Smoother, decompose
from anomaly.stats.stl_passes import may_huddle


def signal(n, *periods):
    ticks = np.arange(n)
    return 100 + 0.05 * ticks + sum(10 * np.sin(2 * np.pi * ticks / period) for period in periods)


def noisy(n, *periods):
    return signal(n, *periods) + np.random.default_rng(0).normal(size=n)


def fitted(parts):
    return parts.trend + parts.season


def assert_matches(parts, reference, tolerance):
    for name in ("trend", "season", "remainder"):
        np.testing.assert_allclose(getattr(parts, name), reference[name], rtol=0, atol=tolerance)


def test_monthly_prescriptions_match_r(data_dir):
    table = pl.read_csv(data_dir / "reference/stl_pbs.csv", infer_schema_length=None)
    for (_, _, drug, robust), reference in table.group_by("Concession", "Type", "ATC2", "robust"):
        values = reference["Scripts"].to_numpy()
        tolerance = (5e-3 if robust else 1e-10) * values.max()
        assert_matches(decompose(values, [12], robust=bool(robust), guarded=False), reference, tolerance)
        parts = decompose(values, [12], robust=bool(robust))
        if robust and drug == "J06":
            # Four ones among zeros. Unguarded passes get stuck on a bump of 0.014 that is not in the data.
            np.testing.assert_allclose(parts.remainder, values, atol=1e-6)
        else:
            assert_matches(parts, reference, tolerance)


def test_weekly_mortality_matches_r(data_dir):
    rates = pl.read_csv(data_dir / "reference/us_stmf.csv")
    table = pl.read_csv(data_dir / "reference/stl_us_stmf.csv").join(rates, on=["Year", "Week", "AgeGroup"])
    for _, reference in table.sort("Year", "Week").group_by("AgeGroup"):
        values = reference["Mortality"].to_numpy()
        assert_matches(decompose(values, [52]), reference, 1e-10 * values.max())


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize(("n", "period"), [(24, 12), (31, 2), (100, 7), (573, 52), (1500, 24)])
@pytest.mark.parametrize(("degree", "jump"), [(0, 1), (1, 1), (1, 3)])
def test_any_settings_match_statsmodels(n, period, degree, jump, robust):
    values, windows = noisy(n, period), {"seasonal": 9, "trend": 2 * period + 7, "low_pass": 2 * period + 3}
    passes = 2, 3 * (robust and n > 2 * period)
    settings = {f"{name}_{key}": value for name in windows for key, value in [("deg", degree), ("jump", jump)]}
    peer = STL(values, period, **windows, **settings).fit(*passes)
    smoothers = {name: Smoother(window, degree, jump) for name, window in windows.items()}
    parts = decompose(
        values, [period], robust=robust, inner_passes=2, robust_passes=passes[1], guarded=False, **smoothers
    )
    assert_matches(parts, {"trend": peer.trend, "season": peer.seasonal, "remainder": peer.resid}, 1e-8)


def test_several_seasons_match_statsmodels():
    values = noisy(900, 12, 84)
    peer = MSTL(values, periods=[12, 84], stl_kwargs={"seasonal_deg": 0, "inner_iter": 2, "outer_iter": 0}).fit()
    exact = Smoother(jump=1)
    parts = decompose(values, [84, 12], seasonal=exact, trend=exact, low_pass=exact)
    np.testing.assert_allclose(parts.seasons.T, peer.seasonal, atol=1e-9)
    assert_matches(parts, {"trend": peer.trend, "season": peer.seasonal.sum(axis=1), "remainder": peer.resid}, 1e-9)


@pytest.mark.parametrize("passes", [2, 15])
def test_a_robust_fit_finds_several_seasons_among_spikes(passes):
    values = noisy(3000, 24, 168)
    values[50::97] += 40
    parts = decompose(values, [24, 168], robust=True, robust_passes=passes)
    assert np.std(fitted(parts) - signal(3000, 24, 168)) < 0.7
    assert np.std(parts.trend - signal(3000)) < 0.5


HOLES = {
    "scattered": lambda ticks: np.random.default_rng(1).random(len(ticks)) < 0.3,
    "long": lambda ticks: (ticks > 400) & (ticks < 800),
    "at both ends": lambda ticks: (ticks < 100) | (ticks > 1150),
    "whole phases": lambda ticks: ticks % 24 > 17,
}


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("periods", [(), (24,), (24, 168)])
@pytest.mark.parametrize("kind", HOLES)
def test_holes_leave_the_fit_whole_and_close(kind, periods, robust):
    holes = HOLES[kind](np.arange(1200))
    parts = decompose(np.where(holes, np.nan, noisy(1200, *periods)), periods, robust=robust)
    np.testing.assert_array_equal(np.isnan(parts.remainder), holes)
    errors = np.abs(fitted(parts) - signal(1200, *periods))
    assert errors[~holes].mean() < 0.6
    assert errors.max() < 25


@pytest.mark.parametrize("robust", [False, True])
def test_series_end_to_end_are_decomposed_as_if_alone(robust):
    rng = np.random.default_rng(2)
    pieces = [rng.normal(size=n) for n in (300, 0, 1, 2, 3, 13, 14, 59, 60, 200)] + [np.full(20, np.nan)]
    pieces[9][rng.random(200) < 0.97] = np.nan
    values = np.concatenate(pieces)
    together = decompose(values, [7, 30], edges=np.cumsum([0, *map(len, pieces)]), robust=robust)
    alone = [decompose(piece, [p for p in (7, 30) if 2 * p <= len(piece)], robust=robust) for piece in pieces]
    np.testing.assert_array_equal(fitted(together), np.concatenate([fitted(parts) for parts in alone]))
    np.testing.assert_array_equal(np.isnan(together.remainder), np.isnan(values))


def test_without_a_period_the_trend_follows_a_long_series_to_its_ends():
    ticks = np.arange(200_000)
    parts = decompose(ticks + 10 * np.sin(ticks / 100))
    assert np.abs(parts.remainder).max() < 0.2
    assert not parts.season.any()


@pytest.mark.parametrize("values", [np.zeros(120), np.full(120, 7.3), np.tile([1.0, 9, 4, 2], 30), np.arange(120.0)])
def test_a_robust_fit_survives_an_exact_one(values):
    assert np.abs(decompose(values, [4], robust=True).remainder).max() < 1e-3


def test_a_robust_fit_leaves_rare_events_in_the_remainder():
    values = (np.random.default_rng(3).random(192 * 50) < 0.02).astype(float)
    parts = decompose(values, [12], edges=np.arange(51) * 192, robust=True)
    np.testing.assert_allclose(parts.remainder, values, atol=0.01)


@pytest.mark.parametrize("size", [30, 1e3, 1e6, 1e150])
@pytest.mark.parametrize("row", [0, 25, 59])
def test_a_robust_fit_ignores_one_absurd_value(size, row):
    values = noisy(60, 12)
    values[row] += size
    assert np.abs(fitted(decompose(values, [12], robust=True)) - signal(60, 12)).max() < 3


def test_a_huge_value_that_recurs_is_part_of_the_season():
    values = noisy(480)
    values[3::24] += 1e5
    assert np.abs(decompose(values, [24], robust=True).remainder).max() < 5


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"periods": [1]}, "period"),
        ({"periods": [7.5]}, "period"),
        ({"seasonal": Smoother(10)}, "seasonal window"),
        ({"trend": Smoother(degree=2)}, "trend degree"),
        ({"trend": Smoother(11, jump=6)}, "trend jump"),
        ({"inner_passes": 0}, "inner_passes"),
        ({"tolerance": -1}, "tolerance"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, cause):
    with pytest.raises(SettingError, match=cause):
        decompose(np.zeros(50), **settings)


def test_values_whose_sums_would_overflow_are_refused():
    values = np.random.default_rng(0).uniform(0.5, 1, 5000) * 1e280
    assert np.isfinite(decompose(values, [24, 168]).remainder).all()
    values[7] = -1e307
    with pytest.raises(InputError, match="row 7 is -1e"):
        decompose(values, [24])


@pytest.mark.parametrize("share", [0.0, 0.01])
def test_the_quick_check_misses_no_series_with_four_fifths_of_its_values_in_a_huddle(share):
    rng = np.random.default_rng(0)
    for n in range(5, 300, 5):
        values = rng.uniform(-share, share, n)
        values[1 : 2 * (n // 5) : 2] = 1.0  # apart, so that each makes two leaps
        assert may_huddle(values, 1.01 * share)
        assert may_huddle(np.insert(values, rng.integers(n, size=n), np.nan), 1.01 * share)
    assert not may_huddle(rng.normal(size=100), share)
