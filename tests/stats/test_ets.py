import numba
import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize

from anomaly import fit_ets
from anomaly.errors import InputError, SettingError
from anomaly.stats.ets import HISTORY, MODELS, rolling_forecasts
from anomaly.stats.smoothing import recursion as ets_recursion
from anomaly.stats.smoothing.bounds import admissible
from anomaly.stats.smoothing.contest import Contest

KINDS = {"N": 0, "A": 1, "M": 2, "Ad": 3}


def seasonal(n, period, seed=0, holes=0.0):
    rng = np.random.default_rng(seed)
    level = 50 + np.cumsum(rng.normal(0.2, 0.6, n))
    values = level * (1 + 0.2 * np.sin(2 * np.pi * np.arange(n) / period + 1)) + rng.normal(0, 1, n)
    values[1:][rng.random(n - 1) < holes] = np.nan
    return values


def changed(values, where, to):
    values = values.copy()
    values[where] = to
    return values


def roll(values, period=4, min_history=20, refit_every=1, first=None):
    first = None if first is None else np.array([first])
    return np.array(
        rolling_forecasts(
            values, [0, len(values)], period, min_history=min_history, refit_every=refit_every, first=first
        )
    )


def plain_twin(values, model, alpha, beta, gamma, phi, level, slope, seasonals):
    """Minus twice the log likelihood, and each forecast."""
    error, _, season = model.split(",")
    beta, gamma, phi, slope = beta or 0, gamma or 0, phi or 1, slope or 0
    queue, means = [0.0] if seasonals is None else list(seasonals), []
    for value in values:
        base, factor = level + phi * slope, queue.pop(0)
        means.append(base * factor if season == "M" else base + factor)
        miss = 0 if np.isnan(value) else value - means[-1]
        step = miss / factor if season == "M" else miss
        level, slope = base + alpha * step, phi * slope + beta * step
        queue.append(factor + gamma * (miss / base if season == "M" else miss))
    seen = ~np.isnan(values)
    units = np.abs(means)[seen] if error == "M" else 1.0
    return seen.sum() * np.log(np.sum(((values - means)[seen] / units) ** 2)) + 2 * np.sum(np.log(units)), means


def largest_root(period, alpha, beta, gamma, phi):
    middle = alpha + beta - alpha * phi
    powers = [1, alpha + beta - phi, *[middle] * (period - 2), middle + gamma - 1, phi * (1 - alpha - gamma)]
    return np.abs(np.roots(powers)).max()


@pytest.fixture(scope="module")
def scripts(data_dir):
    sums = pl.read_csv(data_dir / "reference/pbs.csv.gz").group_by("ATC2", "Month").agg(pl.sum("Scripts") / 1000)
    groups = sums.sort("ATC2", "Month").group_by("ATC2", maintain_order=True)
    return {name: np.trim_zeros(rows["Scripts"].to_numpy(), "f") for (name,), rows in groups}


def test_the_stored_fits_of_r_have_the_same_likelihood_and_forecast(data_dir, scripts):
    stored = pl.read_csv(data_dir / "reference/ets_t36.csv", infer_schema_length=None)
    assert len(stored) == 82
    for row in stored.iter_rows(named=True):
        kinds = [KINDS[part] for part in row["model"].split(",")]
        seasonals = [*(f"s_m{back}" for back in range(11, 0, -1)), "s0"]
        names = ["alpha", "beta", "gamma", "phi", "l0", "b0", *seasonals]
        model, parameters = np.array([*kinds, 12 if kinds[2] else 1]), np.array([row[name] or 0.0 for name in names])
        values, trace, sd = np.append(scripts[row["ATC2"]][:36], np.nan), np.empty((49, 4)), np.empty(37)
        deviance, squares = ets_recursion.run(values, model, parameters, trace)
        free = sum(row[name] is not None for name in names) - bool(kinds[2])
        assert (-deviance / 2, squares / (36 - free)) == pytest.approx((row["log_lik"], row["sigma2"]), rel=1e-9)
        ets_recursion.forecast(values, model, parameters, trace, np.sqrt(row["sigma2"]), sd)
        mean, _, slope, factor = trace[36]
        if row["model"] == "M,Ad,M":  # fable leaves the damping out of this one forecast
            assert mean + (1 - row["phi"]) * slope * factor == pytest.approx(row["mean"], rel=1e-9)
        else:
            assert (mean, sd[36] ** 2) == pytest.approx((row["mean"], row["variance"]), rel=1e-9)


def test_nearly_every_fit_is_at_least_as_good_as_that_of_r(data_dir, scripts):
    stored = pl.read_csv(data_dir / "reference/ets_t36_candidates.csv", infer_schema_length=None)
    ours = np.array([fit_ets(scripts[name][:36], 12, model).aicc for name, model in stored["ATC2", "model"].rows()])
    gaps = ours - stored["AICc"].to_numpy()
    assert np.mean(gaps <= 0.01) >= 0.97
    # R's search does converge for the smallest model, so there the two criteria must agree.
    assert np.median(np.abs(gaps[(stored["model"] == "A,N,N").to_numpy()])) < 1e-3


def test_warm_fits_are_about_as_good_as_cold_ones(scripts):
    gaps = []
    for values in scripts.values():
        contest = Contest(values[:60], 12)
        for length in range(60, 72):
            contest.refit(values[:length])
        gaps.append(contest.aicc - fit_ets(values[:71], 12).aicc)
    assert np.mean(np.array(gaps) < 0.1) >= 0.95


@pytest.mark.parametrize("model", MODELS)
def test_a_fit_with_holes_matches_a_plain_twin_and_scipy_cannot_improve_it(model):
    values = seasonal(60, 4, holes=0.1)
    fit = fit_ets(values, 4, model)
    smoothing, states = list(fit[5:9]), [fit.level, fit.slope]
    deviance, means = plain_twin(values, model, *smoothing, *states, fit.seasonals)
    np.testing.assert_allclose(fit.fitted, means, rtol=1e-9)
    terms = 1 + sum(each is not None for each in smoothing + states) + 3 * (fit.seasonals is not None)
    seen = np.isfinite(values).sum()
    assert fit.aicc == pytest.approx(deviance + 2 * terms + 2 * terms * (terms + 1) / (seen - terms - 1), abs=1e-6)

    start = np.array([*smoothing, *states, *([None] * 4 if fit.seasonals is None else fit.seasonals)], dtype=float)
    present = np.isfinite(start)

    def objective(x):
        x = np.where(present, x, 0.0)
        return plain_twin(values, model, *x[:6], x[6:])[0]

    polished = minimize(
        objective,
        np.nan_to_num(start),
        method="SLSQP",
        bounds=[(1e-4, 0.9999)] * 3 + [(0.8, 0.98)] + [(None, None)] * 6,
        constraints={"type": "ineq", "fun": lambda x: [x[0] - x[1], 1 - x[0] - x[2]]},
    )
    assert polished.fun > deviance - 0.01


@pytest.mark.parametrize("period", [2, 7, 12, 24])
def test_admissibility_agrees_with_the_roots(period):
    rng, verdicts = np.random.default_rng(period), []
    for _ in range(200):
        alpha, damped = rng.uniform(0.001, 0.999), rng.random() < 0.5
        beta, gamma = (max(most * rng.random() ** 4, 1e-4) for most in (alpha, 1 - alpha))
        parameters = np.array([alpha, beta, gamma, rng.uniform(0.8, 0.98) if damped else 1, 0, 0, *[0] * period])
        verdicts.append(admissible(np.array([1, 3 if damped else 1, 1, period]), parameters, np.empty(period + 2)))
        assert verdicts[-1] == (largest_root(period, *parameters[:4]) <= 1 + 1e-10)
    assert period == 2 or not all(verdicts)


def test_the_automatic_fit_is_the_best_of_the_models():
    for seed in range(5):
        values = seasonal(80, 7, seed)
        assert fit_ets(values, 7).aicc == pytest.approx(min(fit_ets(values, 7, m).aicc for m in MODELS), abs=0.01)


def test_a_value_that_is_not_positive_leaves_only_additive_models():
    values = seasonal(80, 4) ** 3
    assert fit_ets(values, 4).model.startswith("M")
    assert "M" not in fit_ets(changed(values, 5, 0), 4).model


TICKS, NOISE = np.arange(70.0), np.random.default_rng(1).normal(size=70)
SEASON = np.resize([1.0, 2.5, 1.7, 3.0], 70)
EXACT = {
    "constant": np.full(70, 3.7),
    "zeros": np.zeros(70),
    "line through zero": 5 - 0.1 * TICKS,
    "season": SEASON,
    "season on a line": SEASON + 0.1 * TICKS,
    "growing season": SEASON * (5 + 0.1 * TICKS),
}
AWKWARD = {
    "negative": NOISE - 5,
    "near overflow": NOISE * 1e307,
    "subnormal": NOISE * 1e-320,
    "vanishing": 0.001**TICKS,
    "huge spike": changed((NOISE + 9) * 1e-300, 40, 1e300),
    "one zero": changed(SEASON * (NOISE + 30), 40, 0),
    "mostly zeros": (NOISE > 1.3) * 1.0,
    "wild": np.exp(5 * NOISE),
    "a slot never seen": changed(SEASON + NOISE, slice(3, None, 4), np.nan),
    "long gap": changed(SEASON + NOISE, slice(30, 60), np.nan),
}


@pytest.mark.parametrize("name", EXACT)
def test_an_exact_pattern_is_forecast_exactly_and_rounding_is_no_surprise(name):
    values = EXACT[name]
    mean, sd = roll(values)[:, 20:]
    assert (np.abs(mean - values[20:]) <= sd).all()
    assert sd.max() < 1e-9


@pytest.mark.parametrize("refit_every", [1, 30])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_series_get_finite_forecasts(name, refit_every):
    values = AWKWARD[name]
    opening = np.flatnonzero(np.isfinite(values))[19] + 1
    forecasts = roll(values, refit_every=refit_every)
    assert np.isnan(forecasts[:, :opening]).all()
    assert np.isfinite(forecasts[:, opening:]).all()
    assert (forecasts[1, opening:] >= 0).all()


@pytest.mark.parametrize("period", range(1, 25))
def test_every_period_is_learned(period):
    values = seasonal(200, period)
    fit = fit_ets(values, period)
    assert np.std(values - fit.fitted) < 1.6
    assert (fit.seasonals is None) == (period == 1)


@pytest.mark.parametrize("scale", [1e150, 1e-150])
def test_units_do_not_matter(scale):
    values = seasonal(50, 4)
    np.testing.assert_allclose(roll(values * scale) / scale, roll(values), rtol=1e-4)


@pytest.mark.parametrize("length", range(1, 8))
def test_the_shortest_series_get_a_forecast(length):
    fit = fit_ets(NOISE[:length], 4)
    assert np.isfinite([fit.mean, fit.sd]).all()


@pytest.mark.parametrize("refit_every", [1, 5, 40])
def test_a_later_value_never_changes_an_earlier_forecast(refit_every):
    values = seasonal(90, 4, holes=0.1)
    whole = roll(values, refit_every=refit_every)
    for place, value in [(33, 1e200), (47, -1.0), (58, np.nan), (71, 0.0)]:
        other = roll(changed(values, slice(place, None), value), refit_every=refit_every)
        np.testing.assert_array_equal(other[:, : place + 1], whole[:, : place + 1])
        np.testing.assert_array_equal(roll(values[:place], refit_every=refit_every), whole[:, :place])


@pytest.mark.parametrize("refit_every", [1, 5, 40])
def test_starting_late_gives_the_forecasts_of_the_whole_run(refit_every):
    values = changed(changed(seasonal(330, 4, holes=0.1), slice(100, 135), np.nan), 310, 0)
    whole = roll(values, refit_every=refit_every)
    for first in (120, 290, 315, 329, 330):
        late = roll(values, refit_every=refit_every, first=first)
        np.testing.assert_array_equal(late[:, first:], whole[:, first:])
        assert np.isnan(late[:, :first]).all()


def test_the_work_is_bounded_however_long_the_series_or_its_gaps(monkeypatch):
    lengths, refit = [], Contest.refit
    monkeypatch.setattr(Contest, "refit", lambda self, history: refit(self, history) or lengths.append(len(history)))
    roll(seasonal(5000, 4), first=4999)
    assert 1 <= len(lengths) <= 12
    assert HISTORY <= min(lengths) <= max(lengths) < HISTORY + 24
    lengths.clear()
    roll(changed(seasonal(5000, 4), slice(30, 4995), np.nan))
    assert len(lengths) == 15


def test_between_refits_the_recursion_runs_on():
    values = seasonal(70, 4)
    fit = fit_ets(values[:40], 4)
    mean, sd = roll(values, min_history=40, refit_every=30)
    np.testing.assert_allclose(mean[40:], plain_twin(values, fit.model, *fit[5:12])[1][40:], rtol=1e-9)
    assert (mean[40], sd[40]) == (fit.mean, fit.sd)


def test_the_deviation_grows_through_a_gap_as_that_of_a_random_walk():
    walk = np.cumsum(np.random.default_rng(3).normal(size=200))
    fit, later = (fit_ets(np.append(walk, [np.nan] * holes), model="A,N,N") for holes in (0, 9))
    assert later.sd == pytest.approx(fit.sd * np.sqrt(1 + 9 * fit.alpha**2))


@pytest.mark.parametrize("threads", [1, 3])
def test_series_end_to_end_are_forecast_each_alone(monkeypatch, threads):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
    parts = [seasonal(50, 4), np.empty(0), np.full(30, np.nan), seasonal(10, 4), np.r_[np.nan, seasonal(40, 4, 1)]]
    edges = np.cumsum([0, *map(len, parts)])
    together = rolling_forecasts(np.concatenate(parts), edges, 4, min_history=20, refit_every=1)
    np.testing.assert_array_equal(together, np.hstack([roll(part) for part in parts]))


def test_one_long_series_is_forecast_alike_on_any_number_of_threads(monkeypatch):
    values, found = seasonal(1500, 4), []
    for threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        found.append(rolling_forecasts(values, np.array([0, 1500]), 4, min_history=20, refit_every=50))
    assert np.isfinite(found[0][0][20:]).all()
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: fit_ets([np.nan]), InputError, "no value"),
        (lambda: fit_ets([1, np.inf]), InputError, "row 1"),
        (lambda: fit_ets(NOISE, 25), SettingError, "1 to 24"),
        (lambda: fit_ets(NOISE, 4, "A,N,M"), SettingError, "must be one of"),
        (lambda: fit_ets(NOISE, None, "A,N,A"), SettingError, "needs a period"),
        (lambda: fit_ets([1, 2, 0, 4, 5], None, "M,N,N"), InputError, "row 2"),
        (lambda: fit_ets(NOISE[:20], 12, "A,N,A"), InputError, "too few"),
        (lambda: roll(NOISE, min_history=0), SettingError, "min_history"),
        (lambda: roll(NOISE, refit_every=1.5), SettingError, "refit_every"),
        (lambda: roll(NOISE, first=0.5), InputError, "first"),
    ],
)
def test_bad_input_names_its_cause(call, error, words):
    with pytest.raises(error, match=words):
        call()
