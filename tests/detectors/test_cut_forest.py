"""The random cut forest, through its class."""

import numpy as np
import polars as pl
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from anomaly.detectors.cut.forest import RandomCutForest
from anomaly.errors import InputError, LimitError, SettingError
from anomaly.store.packing import pack, unpack

ANSWERS = ["anomaly_score", "codisp", "attribution"]


def small(**settings):
    return RandomCutForest(**{"n_estimators": 10, "max_samples": 32} | settings)


def noise(count, width=3, seed=0):
    return np.random.default_rng(seed).normal(size=(count, width))


def untidy(count=600):
    """Gaps, a flat stretch, and a column that starts late."""
    rows = noise(count)
    rows[200:260] = rows[199]
    rows[np.random.default_rng(1).random(rows.shape) < 0.1] = np.nan
    rows[:100, 2] = np.nan
    return rows


def assert_same_state(one, other):
    assert pack({"forest": one.arrays()}) == pack({"forest": other.arrays()})


@pytest.mark.parametrize("answer", ["anomaly_score", "codisp"])
def test_a_row_scores_higher_the_further_out_it_lies(answer):
    scores = getattr(RandomCutForest().fit(noise(1000)), answer)([[x, 0, 0] for x in (0, 3, 6, 30, 1000)])
    assert np.all(np.diff(scores) > 0)


def test_shingles_reveal_a_stall_at_an_ordinary_level():
    wave = np.sin(np.arange(2000) / 4) + 0.05 * noise(2000, 1)[:, 0]
    wave[1500:1512] = 0
    scores = RandomCutForest(shingle_size=12).update(wave)
    assert 1500 <= 500 + np.argmax(scores[500:]) < 1524


def test_a_new_level_is_strange_at_first_and_then_the_old_one_is():
    forest = small(n_estimators=50).fit(noise(1000))
    old, new = forest.anomaly_score([[0, 0, 0], [20, 20, 20]])
    assert new > 3 * old
    old, new = forest.partial_fit(noise(4000) + 20).anomaly_score([[0, 0, 0], [20, 20, 20]])
    assert old > 3 * new


@pytest.mark.parametrize("lags", [1, 4])
def test_update_is_scoring_then_learning_however_the_stream_is_split(lags):
    rows, whole, stepped = untidy(), small(shingle_size=lags), small(shingle_size=lags)
    scores = []
    for row in rows[:, None]:
        scores.append(stepped.anomaly_score(row)[0])
        stepped.partial_fit(row)
    assert whole.update(rows).tolist() == scores
    assert_same_state(whole, stepped)


@pytest.mark.parametrize("answer", ANSWERS)
def test_scoring_continues_the_stream_like_shingles_made_by_hand_and_changes_nothing(answer):
    rows = noise(300, 2)
    shingles = sliding_window_view(rows.ravel(), 10)[::2]
    forest, by_hand = small(shingle_size=5).fit(rows[:200]), small().fit(shingles[:196])
    expected = getattr(by_hand, answer)(shingles[196:])
    if answer == "attribution":
        assert_array_equal(forest.attribution(rows[200:], by_lag=True), expected.reshape(100, 5, 2))
        expected = expected.reshape(100, 5, 2).sum(axis=1)
    assert_array_equal(getattr(forest, answer)(rows[200:]), expected)
    assert_same_state(forest, small(shingle_size=5).fit(rows[:200]))


@pytest.mark.parametrize("rows", [untidy(), np.ones((600, 3)), noise(600).round(), np.full((600, 3), np.nan)])
def test_attribution_sums_to_the_score(rows):
    forest = small(shingle_size=2).fit(rows[:300])
    assert forest.attribution(rows).min() >= 0
    assert_allclose(forest.attribution(rows).sum(axis=1), forest.anomaly_score(rows))


def test_attribution_names_the_column_and_the_lag():
    parts = small(shingle_size=3).fit(noise(500)).attribution([[0, 30, 0], [0, 0, 0]], by_lag=True)
    assert parts[0, 2, 1] > 0.8 * parts[0].sum()
    assert parts[1, 1, 1] > 0.8 * parts[1].sum()


def test_an_empty_forest_scores_zero_until_it_has_learned_a_whole_shingle():
    forest = small(shingle_size=4)
    for answer in ANSWERS:
        assert not getattr(forest, answer)(noise(9)).any()
    assert forest.n_features_in_ == 0
    assert (forest.update(noise(7)) > 0).tolist() == [False] * 4 + [True] * 3
    assert not small(shingle_size=4).fit(noise(3)).anomaly_score(noise(9)).any()


def test_constant_data_is_ordinary_and_any_departure_gets_the_highest_score():
    forest = small()
    assert_allclose(forest.update(np.full(500, 7.0))[1:], 0.5)
    assert forest.codisp([7, 7.001]).tolist() == [0, 32]
    assert forest.anomaly_score([7.001]) == pytest.approx(np.log2(33))


def test_a_missing_value_is_no_evidence_and_hides_none():
    forest, rows = RandomCutForest().fit(noise(1000) + 100), noise(200, seed=1) + 100
    usual = forest.anomaly_score(rows)
    rows[:, 1] = np.nan
    assert forest.anomaly_score(rows).mean() <= usual.mean()
    assert not forest.attribution(rows)[:, 1].any()
    assert forest.anomaly_score([110, None, 100])[0] > usual.max()


@pytest.mark.parametrize("way", ["fit", "partial_fit"])
def test_a_column_that_starts_late_is_learned_as_if_its_first_value_had_always_held(way):
    late, whole = noise(300) + 1000, noise(300) + 1000
    late[:100, 1], whole[:100, 1] = np.nan, whole[100, 1]
    forests = [getattr(small(shingle_size=3), way)(rows[:50]).partial_fit(rows[50:]) for rows in (late, whole)]
    assert_same_state(*forests)


@pytest.mark.parametrize(("scale", "shift"), [(2.0**-900, 0), (2.0**900, 0), (1, 2.0**30)])
def test_scores_do_not_depend_on_the_unit_or_the_origin(scale, shift):
    rows = (noise(300) * 100).round()
    assert_allclose(small().update(rows * scale + shift), small().update(rows))


def test_the_largest_floats_give_finite_answers():
    rows = noise(300)
    rows[::40], rows[20::40] = np.finfo(float).max, np.finfo(float).min
    forest = small(shingle_size=8).fit(rows[:100])
    assert np.isfinite(forest.update(rows)).all()
    assert all(np.isfinite(getattr(forest, answer)(rows)).all() for answer in ANSWERS)


def test_a_forest_too_large_for_memory_is_refused():
    with pytest.raises(LimitError, match="GiB"):
        RandomCutForest(shingle_size=10**6).fit([1.0])


@pytest.mark.parametrize("seen", [0, 2, 4, 20, 150, 450])
@pytest.mark.parametrize("way", ["fit", "partial_fit"])
def test_a_file_and_a_checkpoint_both_resume_exactly(tmp_path, seen, way):
    rows, settings = untidy(), {"shingle_size": 4, "time_decay": 0.02, "random_state": None if seen else 1}
    forest = getattr(small(**settings), way)(rows[:seen]) if seen else small(**settings)
    forest.save(tmp_path / "forest")
    assert {array.dtype.name for array in forest.arrays().values()} <= {"float64", "int64"}
    checkpoint = unpack(pack({"forest": forest.arrays()}))["forest"]
    copies = [RandomCutForest.load(tmp_path / "forest"), small(**settings).restore(checkpoint)]
    expected = forest.update(rows[seen:])
    for copy in copies:
        assert_array_equal(copy.update(rows[seen:]), expected)
        assert_same_state(copy, forest)


def test_a_file_keeps_column_names_and_more_axes_than_a_byte_counts(tmp_path):
    frame = pl.DataFrame(noise(200), schema=["a", "b", "c"])
    forest = small(shingle_size=100).fit(frame)
    forest.save(tmp_path / "forest")
    assert_array_equal(RandomCutForest.load(tmp_path / "forest").codisp(frame["c", "b", "a"]), forest.codisp(frame))


def test_a_checkpoint_holds_each_row_once_and_does_not_grow_with_the_stream():
    forest = small(shingle_size=16).partial_fit(noise(100, 1))
    assert len(forest.arrays()["rows"]) <= 100
    sizes = [len(pack({"forest": forest.partial_fit(noise(count, 1)).arrays()})) for count in (5000, 100_000)]
    assert sizes[1] < 1.2 * sizes[0]


def test_trees_are_neither_saved_nor_restored_under_other_settings(tmp_path):
    forest = small().fit(noise(100))
    with pytest.raises(InputError, match="other settings"):
        small(max_samples=33).restore(forest.arrays())
    with pytest.raises(SettingError, match="changed"):
        forest.set_params(time_decay=0).save(tmp_path / "forest")


@pytest.mark.parametrize("name", ["shape", "decay", "last", "numbers", "rows", "branches", "axes", "cuts"])
def test_a_damaged_checkpoint_is_refused(name):
    arrays = small(shingle_size=2).fit(noise(300)).arrays()
    array = arrays.pop(name)
    extremes = [-1, 2**63 - 1] if array.dtype == np.int64 else [np.nan, np.inf]
    wrong = [array[:-1], array[:0], array[None], array.astype(np.float32), *(np.full_like(array, x) for x in extremes)]
    for damaged in [arrays, *(arrays | {name: each} for each in wrong)]:
        with pytest.raises(InputError):
            small(shingle_size=2).restore(damaged)


def test_one_wrong_cell_in_a_checkpoint_is_refused_or_leaves_a_working_forest():
    rng, sound, refused = np.random.default_rng(0), small(shingle_size=2).fit(untidy()), 0
    for _ in range(300):
        arrays = sound.arrays()
        array = arrays[rng.choice(list(arrays))]
        array.flat[rng.integers(array.size)] = rng.choice([-(2**63), -1, 0, 1, 31, 1000, 2**61])
        try:
            forest = small(shingle_size=2).restore(arrays)
        except InputError:
            refused += 1
        else:
            assert np.isfinite(forest.update(noise(100))).all()
    assert refused > 150
