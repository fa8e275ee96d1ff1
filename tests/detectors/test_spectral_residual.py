import tracemalloc

import numpy as np
import polars as pl
import pytest

from anomaly import InputError
from anomaly.detectors.spectral_residual import SpectralResidual


def noise(n, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, n)


def trailing_means(values, window):
    totals, stops = np.append(0, np.cumsum(values)), np.arange(1, len(values) + 1)
    return (totals[stops] - totals[np.maximum(stops - window, 0)]) / np.minimum(stops, window)


def plain_scores(y, averaging_window, judgement_window):
    guess = y[-6] + sum((y[-1] - y[-1 - lag]) / lag for lag in range(1, 6))
    spectrum = np.fft.fft(np.append(y, [guess] * 5))
    logs = np.log(np.abs(spectrum) + 1e-8)
    residual = np.exp(logs - trailing_means(logs, averaging_window) + 1j * np.angle(spectrum))
    saliency = np.abs(np.fft.ifft(residual))[: len(y)]
    return np.maximum(saliency / np.maximum(trailing_means(saliency, judgement_window), 1e-8) - 1, 0)


def test_every_array_matches_the_reference(data_dir):
    answers = pl.read_csv(data_dir / "reference/spectral_residual.csv", infer_schema_length=None)
    cases = answers.partition_by("series", "batch_size")
    assert len(cases) == 4
    for case in cases:
        found = SpectralResidual(batch_size=case["batch_size"][0] or None).analyze(case["value"])
        for name, values in found._asdict().items():
            np.testing.assert_allclose(values.astype(float), case[name], rtol=1e-9, atol=1e-9, err_msg=name)


# Transforms of odd, even and prime lengths; at 35 and 155 a convolution is just full, and one more takes another level.
@pytest.mark.parametrize("n", [12, 13, 35, 36, 155, 156, 200, 39_995, 40_000, 40_004, 60_028])
@pytest.mark.parametrize("windows", [(1, 1), (2, 5), (3, 40), (30, 1000)])
def test_scores_match_a_plain_transform(n, windows):
    y = noise(n).cumsum()
    y[n // 3 : n // 2] = 1.0
    np.testing.assert_allclose(SpectralResidual(*windows).anomaly_score(y), plain_scores(y, *windows), atol=1e-7)


@pytest.mark.parametrize("unit", [1e-12, 1e-6, 1e149])
def test_scores_match_a_plain_transform_in_any_unit(unit):
    y = noise(300) * unit
    np.testing.assert_allclose(SpectralResidual().anomaly_score(y), plain_scores(y, 3, 40), atol=1e-7)


def test_a_spike_on_a_wave_is_flagged_and_does_not_lift_the_expected_value():
    wave = np.sin(np.arange(150) / 4)
    y = wave + noise(150) / 10
    y[90] += 5
    found = SpectralResidual().analyze(y)
    assert found.is_anomaly[90] and found.is_anomaly.sum() <= 3
    assert y[90] > found.upper[90] and abs(found.expected[90] - wave[90]) < 0.3
    assert (found.saliency >= 0).all() and (found.score >= 0).all()


def test_a_step_is_first_flagged_on_its_own_row():
    assert SpectralResidual().analyze(np.repeat([1, 6], [60, 40])).is_anomaly.argmax() == 60


@pytest.mark.parametrize("level", [0.0, 0.1, 3.0, -1e150])
def test_a_constant_is_expected_and_never_flagged(level):
    found = SpectralResidual().analyze(np.full(50, level))
    assert not found.is_anomaly.any() and np.isfinite(found.score).all()
    np.testing.assert_allclose(found.expected, level)


def test_plain_noise_is_rarely_flagged():
    assert SpectralResidual().analyze(noise(2000)).is_anomaly.mean() < 0.01


def test_the_gate_keeps_the_salient_points_that_leave_the_window_before_them():
    y = noise(400).cumsum()
    ungated = SpectralResidual(threshold=0.5, min_zscore=0).analyze(y)
    np.testing.assert_array_equal(ungated.is_anomaly, ungated.score > 0.5)
    salient = np.flatnonzero(ungated.is_anomaly)
    before = {row: y[max(row - 40, 0) : row] for row in salient}
    kept = [row for row in salient if abs(y[row] - before[row].mean()) >= 1.5 * before[row].std()]
    assert 0 < len(kept) < len(salient)
    np.testing.assert_array_equal(np.flatnonzero(SpectralResidual(threshold=0.5).analyze(y).is_anomaly), kept)


def test_batches_are_analysed_alone_and_the_last_takes_the_remainder():
    y = 10 + noise(350)
    y[[150, 290]] = 20, -5
    detector = SpectralResidual(batch_size=100)
    found = detector.analyze(y)
    alone = [SpectralResidual().analyze(part) for part in np.split(y, [100, 200])]
    np.testing.assert_array_equal(found, np.hstack(alone))
    np.testing.assert_array_equal(detector.anomaly_score(y), found.score)
    assert found.is_anomaly[[150, 290]].all()
    np.testing.assert_array_equal(SpectralResidual(batch_size=999).analyze(y), SpectralResidual().analyze(y))


def test_a_long_series_leaves_little_memory_behind():
    y, detector = noise(1_100_000), SpectralResidual()
    detector.anomaly_score(y[:100])
    tracemalloc.start()
    detector.anomaly_score(y)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < y.nbytes / 2


def test_sensitivity_widens_the_band_and_nothing_else():
    narrow, wide = (SpectralResidual(sensitivity=percent).analyze(noise(80)) for percent in (50, 99))
    assert (wide.lower < narrow.lower).all() and (narrow.upper < wide.upper).all()
    np.testing.assert_array_equal(narrow.expected, wide.expected)
    np.testing.assert_array_equal(narrow.is_anomaly, wide.is_anomaly)


@pytest.mark.parametrize("bad", [np.nan, None, np.inf, 1e200])
def test_an_unusable_value_is_named_by_its_row(bad):
    with pytest.raises(InputError, match="row 7"):
        SpectralResidual().analyze([1.0] * 7 + [bad] + [1.0] * 12)


@pytest.mark.parametrize(("y", "cause"), [([1] * 11, "at least 12"), (np.ones((20, 2)), "2 columns"), ([], "empty")])
def test_input_of_the_wrong_shape_is_refused(y, cause):
    with pytest.raises(InputError, match=cause):
        SpectralResidual().anomaly_score(y)
