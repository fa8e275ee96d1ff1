import json
from datetime import datetime, timedelta
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from anomaly.evaluation import NAB_PROFILES, nab_score


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks/quality")
    return import_module


def test_artimes_alerts_get_their_published_nab_scores(benchmark, data_dir):
    alerts, files = pl.read_csv(data_dir / "nab/artime_alerts.csv"), list(benchmark("datasets").nab_files(data_dir))
    flags = [np.isin(np.arange(len(file.labels)), alerts.filter(file=file.name)["row"]) for file in files]
    scores = [nab_score([file.labels for file in files], flags, profile) for profile in NAB_PROFILES]
    assert (round(scores[0], 2), round(scores[1], 1), round(scores[2], 1)) == (74.85, 65.1, 80.4)


def test_the_cut_forest_keeps_its_floor_on_nab(benchmark, data_dir):
    protocol = benchmark("cut_forest_on_nab")
    aucs = protocol.measure(data_dir, seeds=[0])
    assert list(aucs) == list(protocol.PUBLISHED)
    assert aucs[protocol.ALL]["codisp"][0] >= 0.70
    assert aucs[protocol.ALL]["fast"][0] >= 0.70


def test_another_detector_can_follow_the_protocol_on_a_plain_clone_of_nab(benchmark, tmp_path):
    start, windows, expected = datetime(2020, 1, 1), {}, {}
    (tmp_path / "data/realKnownCause").mkdir(parents=True)
    (tmp_path / "labels").mkdir()
    for name, last in (("short", 309), ("long", 389)):
        values, times = np.random.default_rng(last).normal(50, 9, 431), [start + timedelta(n) for n in range(431)]
        table = pl.DataFrame({"timestamp": times, "value": values})
        table.write_csv(tmp_path / f"data/realKnownCause/{name}.csv", datetime_format="%F %T")
        windows[f"realKnownCause/{name}.csv"] = [[f"{times[300]}.000000", f"{times[last]}.000000"]]
        # 400 rows have 32 lags: rows 31 to 90 are the warm 15%.
        scores = pl.Series(np.abs(values[91:] - values[31:91].mean())).ewm_mean(alpha=0.02, adjust=False)
        expected[name] = roc_auc_score([300 <= row <= last for row in range(91, 431)], scores)
    (tmp_path / "labels/combined_windows.json").write_text(json.dumps(windows))

    protocol = benchmark("cut_forest_on_nab")
    aucs = protocol.measure(tmp_path, lambda warm, rest, seed: {"newest": np.abs(rest[:, -1])}, [0])
    expected[protocol.ALL] = 0.1 * expected["short"] + 0.9 * expected["long"]
    assert {name: each["newest"][0] for name, each in aucs.items()} == pytest.approx(expected)
