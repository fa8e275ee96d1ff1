import numpy as np
import pytest
from clean_data import CLEAN
from feeding import as_points, flagged, noise, verdicts_on

from anomaly import SettingError
from anomaly.live.settings import PRESETS

ALONE = {"preset": "light", "versions": dict.fromkeys(PRESETS["light"].versions, False) | {"cut_forest": True}}


@pytest.mark.parametrize("kind", ["gaussian", "lognormal", "walk", "wave", "poisson", "binary", "constant"])
def test_clean_streams_keep_to_alpha(kind):
    verdicts = verdicts_on(CLEAN[kind](np.random.default_rng(0), (3000, 3)), alpha=0.01, **ALONE)
    assert len(flagged(verdicts)) <= 2 * 0.01 * 3000


def test_a_spike_is_flagged_on_its_own_point_with_its_column():
    rows = noise(700, 3)
    rows[600, 1] += 30
    verdicts = verdicts_on(rows, **ALONE)
    assert flagged(verdicts) == [600]
    assert [(reason.column, reason.version) for reason in verdicts[600].reasons] == [("c1", "cut_forest")]


def test_it_watches_columns_that_come_after_points_with_no_numbers(store):
    model = store.model("m", **ALONE)
    model.ingest_many([{"mode": "off"}] * 60)
    model.ingest_many({"c0": point["c0"]} for point in as_points(noise(500)))
    assert model.score({"c0": 40}).reasons[0].column == "c0"
    assert set(model.finetune().margins) == {"cut_forest"}


def test_a_forest_too_large_to_hold_is_refused(store):
    with pytest.raises(SettingError, match="trees x samples x shingle_size"):
        store.model("m", versions={"cut_forest": {"n_estimators": 2000, "shingle_size": 64}})
