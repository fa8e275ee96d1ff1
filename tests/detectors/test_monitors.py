"""What the five streaming companions share, beyond the battery of all detectors."""

import numpy as np
import pytest

from anomaly.detectors.companions.adwin import Adwin
from anomaly.detectors.companions.cusum import Cusum
from anomaly.detectors.companions.ewma import Ewma
from anomaly.detectors.companions.feature_drift import FeatureDrift
from anomaly.detectors.companions.online_stats import OnlineStats
from anomaly.errors import InputError

WARM_UPS = {Ewma: 100, Cusum: 100, Adwin: 32, FeatureDrift: 699, OnlineStats: 2}
each = pytest.mark.parametrize("kind", WARM_UPS)
each_alarming = pytest.mark.parametrize("kind", [Ewma, Cusum, Adwin, FeatureDrift])


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def eventful():
    rows = noise(3000, 3)
    rows[1500:, 0] += 3
    rows[900:1300, 1] = 0.1
    rows[np.random.default_rng(1).random(rows.shape) < 0.05] = np.nan
    return rows


def fed(detector, pieces):
    return np.concatenate([detector.update(piece) for piece in pieces], axis=1)


@each
def test_results_do_not_depend_on_how_the_stream_is_cut(kind):
    rows = eventful()
    whole = kind().update(rows)
    assert all(part.shape == rows.shape for part in whole)
    np.testing.assert_array_equal(fed(kind(), np.split(rows, [1, 2, 100, 777, 1024, 1501])), whole)
    np.testing.assert_array_equal(fed(kind(), [rows[:1], *rows[1:]]), whole)


@each
def test_a_feature_fed_alone_as_numbers_gets_the_same_results(kind):
    rows = eventful()
    np.testing.assert_array_equal(fed(kind(), rows[:, 0].tolist()), np.array(kind().update(rows))[..., :1])


@pytest.mark.parametrize("number", [int, bool, np.bool_, np.int64, np.float32])
def test_numbers_of_any_type_get_the_results_of_floats(number):
    errors = noise(200) > 0
    np.testing.assert_array_equal(fed(Adwin(), map(number, errors)), Adwin().update(errors.astype(float)))


@each
def test_a_flat_input_is_a_column_at_first_and_a_row_once_there_are_several_features(kind):
    one, several = kind(), kind()
    assert one.update([1, 2, 3])[0].shape == one.update([1, 2, 3])[0].shape == (3, 1)
    assert several.update([[1, 2, 3]])[0].shape == several.update([1, 2, 3])[0].shape == (1, 3)
    for number in (1, True, None, np.float32(2), np.int8(3), np.array(4.0)):
        assert one.update(number)[0].shape == (1, 1)


@each
def test_missing_values_are_skipped(kind):
    values = eventful()[:, 0]
    missing, found = np.isnan(values), kind().update(values)
    np.testing.assert_array_equal(np.array(found)[:, ~missing], kind().update(values[~missing]))
    assert np.isnan(found[0][missing]).all()
    assert kind is OnlineStats or not found.alarm[missing].any()


@each
def test_a_warm_up_scores_nan_and_constant_data_then_scores_next_to_nothing(kind):
    scores = kind().update(np.full(3000, 0.1))[0]
    assert np.isnan(scores[: WARM_UPS[kind]]).all()
    assert (np.abs(scores[WARM_UPS[kind] :]) < 0.02).all()


@each
@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e30, 0), (1, 1e7)])
def test_units_do_not_matter(kind, scale, offset):
    rows = eventful()
    np.testing.assert_allclose(kind().update(rows * scale + offset)[0], kind().update(rows)[0], rtol=1e-5, atol=1e-5)


@each
@pytest.mark.parametrize("spread", [0, 1])
@pytest.mark.parametrize("place", [0, 1, 50, 1500])
@pytest.mark.parametrize("absurd", [1e9, -1.7e308])
def test_one_absurd_value_does_no_lasting_harm(kind, spread, place, absurd):
    clean = spread * noise(2700, 60 if spread else 1)  # many streams, as any one may alarm by chance
    clean[2500:] += 2
    rows = clean.copy()
    rows[place] = absurd
    found = (detector := kind()).update(rows)
    if kind is OnlineStats:  # its moments are those of all values
        assert np.abs(detector.quantile(0.5) - np.median(clean, axis=0)).max() < 0.02
        assert np.isfinite(detector.variance).all()
    else:
        by_chance = kind().update(clean).alarm[:2500].any(axis=0).mean()
        assert found.alarm[place + 1 : 2500].any(axis=0).mean() <= by_chance + 0.05
        assert found.alarm[2500:2600].any(axis=0).mean() > 0.95


@each_alarming
@pytest.mark.parametrize(("spread", "shift"), [(1, 2), (1, -30), (1, 1e9), (0, 1e-6)])
def test_a_lasting_change_alarms_and_then_is_the_normal_against_which_the_next_is_found(kind, spread, shift):
    values = noise(3400)
    values[:2030] *= spread
    values *= 1 if spread else shift
    values[2030:] += shift
    values[3200:] += 2 if spread else 2 * shift
    alarm = kind().update(values).alarm
    assert not alarm[:2030].any()
    assert alarm[2030:2130].any()
    assert not alarm[2400:3200].any()
    assert alarm[3200:3300].any()


@each_alarming
def test_false_alarms_on_gaussian_noise_are_rare(kind):
    assert kind().update(noise(5000, 40)).alarm.mean() < 2e-4


@each
def test_memory_does_not_grow(kind, tmp_path):
    detector, sizes = kind(), set()
    for count in (1, 200_000):
        detector.update(noise(count))
        detector.save(tmp_path / "saved")
        sizes.add((tmp_path / "saved").stat().st_size)
    assert len(sizes) == 1


@each
@pytest.mark.parametrize(
    "damage", [lambda cells: cells[:, :-1], lambda cells: cells * np.nan, lambda cells: cells - 1e6, np.ravel]
)
def test_a_damaged_file_is_refused(kind, damage, tmp_path):
    (detector := kind()).update(eventful())
    detector.save(path := tmp_path / "saved.npz")
    with np.load(path) as archive:
        arrays = dict(archive)
    np.savez(path, **arrays | {"memory": damage(arrays["memory"])})
    with pytest.raises(InputError, match="damaged"):
        kind.load(path)


@each
@pytest.mark.parametrize(
    ("bad", "cause"),
    [(np.inf, "infinite"), ([1, -np.inf], "row 1"), ([1, "x"], "'x'"), ([], "empty"), ([[1, 2]], "2 columns")],
)
def test_bad_input_is_refused_by_its_cause_and_teaches_nothing(kind, bad, cause):
    values, detector = noise(1000), kind()
    detector.update(values[:800])
    with pytest.raises(InputError, match=cause):
        detector.update(bad)
    np.testing.assert_array_equal(detector.update(values[800:]), np.array(kind().update(values))[:, 800:])


@each
def test_changing_settings_starts_afresh(kind):
    (detector := kind()).update(noise(1000))
    np.testing.assert_array_equal(detector.set_params().update(eventful()), kind().update(eventful()))
