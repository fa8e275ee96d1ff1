import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from anomaly import times
from anomaly.analysis import progress, times_parts


@pytest.fixture(scope="module")
def shops():
    """Shuffled series of many lengths with holes, spikes and shifts. Some are too short to judge."""
    rng, tables = np.random.default_rng(0), []
    for shop, length in enumerate(rng.choice([3, 40, 150, 400], 40)):
        values = rng.normal(size=length) + 15 * (rng.random(length) < 0.003) + 9 * (np.arange(length) > 300)
        table = pl.DataFrame({"shop": f"s{shop}", "day": np.arange(length).astype("M8[D]"), "sales": values})
        tables.append(table.filter(rng.random(length) > 0.03))
    return pl.concat(tables).sample(fraction=1.0, shuffle=True, seed=0)


@pytest.mark.parametrize("options", [{}, {"baseline": 30}, {"method": "hampel"}, {"method": "stl"}])
def test_parts_give_the_result_of_the_whole(shops, options, monkeypatch):
    whole = times(shops, **options)
    monkeypatch.setattr(times_parts, "_CELLS_IN_A_PART", 100)
    assert_frame_equal(times(shops, **options).table, whole.table, check_exact=True)
    assert whole.table["anomaly"].sum() > 10


def test_the_progress_of_parts_never_falls(shops, monkeypatch):
    monkeypatch.setattr(times_parts, "_CELLS_IN_A_PART", 500)
    heard = []
    token = progress.listener.set(lambda *report: heard.append(report))
    times(shops)
    progress.listener.reset(token)
    assert "judging the series" in dict(heard)
    assert heard == sorted(heard, key=lambda report: report[1])
