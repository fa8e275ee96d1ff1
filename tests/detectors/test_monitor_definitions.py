"""Each streaming companion against its definition, written plainly."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import entropy

from anomaly.detectors.companions.adwin import Adwin
from anomaly.detectors.companions.cusum import Cusum
from anomaly.detectors.companions.ewma import Ewma
from anomaly.detectors.companions.feature_drift import FeatureDrift
from anomaly.detectors.companions.online_stats import OnlineStats
from anomaly.errors import InputError, LimitError, NotTrainedError

SHARES = np.linspace(0, 1, 201)


def noise(*shape):
    return np.random.default_rng(2).normal(size=shape)


def shifted_with_z_scores():
    """Batches of 200 with a shift in the seventh, and the z-scores of all but the first against the earlier ones."""
    batches = noise(7, 200)
    batches[-1] -= 1.5
    means, variances = batches.mean(axis=1), batches.var(axis=1, ddof=1)
    z = [(batches[index] - means[:index].mean()) / variances[:index].mean() ** 0.5 for index in range(1, 7)]
    return batches.ravel(), np.concatenate(z)


def test_ewma_is_the_filtered_z_score_over_its_standard_error():
    values, z = shifted_with_z_scores()
    carried = np.clip(z, -4, 4)
    expected = (lfilter([0.2], [1, -0.8], carried) + 0.2 * (z - carried)) / np.sqrt(0.2 / 1.8)
    found = Ewma(smoothing=0.2, threshold=3, warm_up=200).update(values)
    np.testing.assert_allclose(found.score[200:, 0], expected, atol=1e-10)
    np.testing.assert_array_equal(found.alarm[200:, 0], np.abs(expected) > 3)


def test_cusum_is_the_largest_sum_over_the_latest_values_since_an_alarm():
    values, z = shifted_with_z_scores()
    expected, start = [], 0
    for now in range(len(z)):
        rise, fall = (max(np.cumsum(sign * z[start : now + 1][::-1] - 0.4).max(), 0) for sign in (1, -1))
        expected.append(rise if rise >= fall else -fall)
        start = now + 1 if max(rise, fall) > 5 else start
    found = Cusum(slack=0.4, threshold=5, warm_up=200).update(values)
    np.testing.assert_allclose(found.score[200:, 0], expected, atol=1e-10)
    np.testing.assert_array_equal(found.alarm[200:, 0], np.abs(expected) > 5)


def test_a_baseline_follows_a_small_shift_at_the_pace_of_its_memory():
    values = np.tile([-1.0, 1.0], 2500) + np.repeat([0, 0.3], [4000, 1000])
    z = Ewma(smoothing=1, memory=500).update(values).score[4000:, 0].reshape(10, 100).mean(axis=1)
    np.testing.assert_allclose(z, 0.3 * 0.8 ** np.arange(10) * 0.99**0.5)


def plain_adwin(values, delta, max_window):
    """Keeps every value, in lists that stand for the buckets."""
    buckets, records, results = [], list(values[:2]), []
    for seen, value in enumerate(values[2:], 3):
        buckets.append([np.clip(value, min(records), max(records))])
        records = [min(*records, value), max(*records, value)]
        for size in 2 ** np.arange(12):
            if len(alike := [index for index, bucket in enumerate(buckets) if len(bucket) == size]) > 5:
                buckets[alike[0]] += buckets.pop(alike[1])
        if sum(map(len, buckets)) > max_window:
            buckets.pop(0)
        if seen <= 32:
            continue
        window = np.concatenate(buckets)
        surprise, scores = np.log(2 * np.log(len(window)) / delta), []
        variance, span = window.var(), np.ptp(window)
        for cut in np.cumsum([len(bucket) for bucket in buckets[:-1]]):
            m = 1 / (1 / cut + 1 / (len(window) - cut))
            bound = np.sqrt(2 / m * variance * surprise) + 2 / (3 * m) * surprise * span
            scores.append(abs(window[:cut].mean() - window[cut:].mean()) / bound if span else 0)
        if alarm := max(scores) > 1:
            buckets = buckets[np.argmax(scores) + 2 :] or buckets[-1:]
            window = np.concatenate(buckets)
        if alarm or seen % 256 == 0:
            records = [window.min(), window.max()]
        results.append((max(scores), alarm, len(window)))
    return np.array(results).T


@pytest.mark.parametrize("binary", [False, True])
def test_adwin_agrees_with_a_twin_that_keeps_every_value(binary):
    values = noise(1200) + np.repeat([0, 2, -1], 400)
    values[:60] = 0
    values = (values > 0.5).astype(float) if binary else values
    found = Adwin(delta=0.01, check_every=1, max_window=300).update(values)
    np.testing.assert_allclose(np.array(found)[:, 32:, 0], plain_adwin(values, 0.01, 300), atol=1e-10)
    assert found.alarm.sum() >= 2


def test_adwin_checks_at_its_own_pace_and_keeps_the_newer_values():
    found = Adwin(check_every=20).update(noise(3000) + np.repeat([0, 3], 1500))
    assert (np.flatnonzero(found.alarm) % 20).tolist() == [19]
    assert abs(found.width[-1, 0] - 1500) < 20


@pytest.mark.parametrize(("reference", "window"), [(300, 100), (100, 300)])
def test_psi_and_kl_are_those_of_the_smoothed_histograms(reference, window):
    values = noise(1000) * np.repeat([1, 3], 500)
    values[800:] = 0.2
    edges = [-np.inf, *np.sort(values[:reference])[reference // 5 :: reference // 5], np.inf]
    expected = np.histogram(values[:reference], edges)[0] + 0.5
    windows = np.lib.stride_tricks.sliding_window_view(values[reference:], window)
    actual = np.array([np.histogram(part, edges)[0] + 0.5 for part in windows])
    kl, reverse = entropy(actual, expected[None], axis=1), entropy(expected[None], actual, axis=1)
    found = FeatureDrift(reference, window, bins=5, threshold=0.3, adapt=False).update(values)
    twin = [kl + reverse, kl, kl + reverse > 0.3]
    np.testing.assert_allclose(np.array(found)[:, reference + window - 1 :, 0], twin, atol=1e-12)


@pytest.mark.parametrize(("before", "after"), [(0, 0.2), (1, 0.8), (0.02, 0.3), (0.5, 0.9)])
def test_drift_is_found_among_tied_values(before, after):
    alarm = FeatureDrift().update(np.random.default_rng(2).random(1800) < np.repeat([before, after], [1500, 300])).alarm
    assert alarm.argmax() > 1500


def gathered(parts, resolution=1024):
    merged = OnlineStats(resolution)
    for part in parts:
        (stats := OnlineStats(resolution)).update(part)
        merged.merge(stats)
    return merged.merge(OnlineStats(resolution))


def test_each_value_is_judged_by_the_statistics_of_those_before_it():
    values = pd.Series(noise(300)).mask(noise(300) > 1.5)
    mean, std = values.expanding().mean().shift(), values.expanding().std().shift()
    np.testing.assert_allclose(np.array(OnlineStats().update(values))[..., 0], [(values - mean) / std, mean, std])


@pytest.mark.parametrize("cuts", [[], [1, 30, 500]])
def test_statistics_are_exact_whether_gathered_at_once_or_merged(cuts):
    rows = noise(1000, 3) * [1, 0, 1] + [1e6, 0.1, 0]
    rows[:30, 2] = rows[500:, 0] = np.nan
    stats = gathered(np.split(rows, cuts))
    assert stats.count.tolist() == [500, 1000, 970]
    np.testing.assert_allclose(stats.variance, np.nanvar(rows, axis=0, ddof=1), atol=1e-20)
    np.testing.assert_allclose(stats.mean, np.nanmean(rows, axis=0), rtol=1e-12)
    np.testing.assert_array_equal([stats.min, stats.max], [np.nanmin(rows, axis=0), np.nanmax(rows, axis=0)])
    np.testing.assert_array_equal(stats.quantile(SHARES), np.nanquantile(rows, SHARES, axis=0, method="inverted_cdf"))


@pytest.mark.parametrize("parts", [1, 37])
@pytest.mark.parametrize("arrange", [np.asarray, np.sort, lambda values: -np.sort(values), np.round])
def test_quantiles_of_a_long_stream_are_close_in_rank(arrange, parts):
    values = arrange(np.exp(noise(200_003)))
    found, ordered = gathered(np.array_split(values, parts), 256).quantile(SHARES)[:, 0], np.sort(values)
    below, up_to = (np.searchsorted(ordered, found, side) / len(values) for side in ("left", "right"))
    assert np.maximum(below - SHARES, SHARES - up_to).max() < 2 / 256
    assert (found[0], found[-1]) == (ordered[0], ordered[-1])


def test_a_feature_with_no_values_has_no_statistics():
    stats = gathered([[[1, None]]])
    np.testing.assert_array_equal([stats.mean, stats.min, stats.max, stats.quantile(0.5)], [[1, np.nan]] * 4)
    assert np.isnan(stats.std).all()
    with pytest.raises(NotTrainedError):
        OnlineStats().quantile(0.5)


def test_merging_matches_names_and_leaves_the_other_as_it_was():
    other = gathered([pd.DataFrame({"b": [30], "a": [3]})])
    assert gathered([pd.DataFrame({"a": [1], "b": [10]})]).merge(other).mean.tolist() == [2, 20]
    OnlineStats().merge(other).update([0, 0])
    assert other.mean.tolist() == [30, 3]


def test_what_cannot_be_merged_or_asked_is_refused():
    stats = gathered([pd.DataFrame({"a": [1.0]})])
    others = {"int": 3, "resolution": OnlineStats(16), "2 columns": gathered([[[1, 2]]])}
    for cause, other in (others | {"'a'": gathered([pd.DataFrame({"b": [1]})])}).items():
        with pytest.raises(InputError, match=cause):
            stats.merge(other)
    for share in (-0.1, 50, np.nan, "half"):
        with pytest.raises(InputError, match="q must"):
            stats.quantile(share)
    with pytest.raises(LimitError):
        for _ in range(50):
            stats.merge(stats)
    assert stats.quantile(0.5).tolist() == [1]
