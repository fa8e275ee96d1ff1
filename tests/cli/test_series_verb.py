from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from running import call


@pytest.fixture
def shops():
    values = 50 + np.random.default_rng(0).normal(size=(40, 48)) + 5 * np.sin(np.arange(48) * np.pi / 6)
    values[7, 30:], values[9] = 0, 0
    months = pl.date_range(date(2020, 1, 1), date(2023, 12, 1), "1mo", eager=True).to_list()
    names = np.repeat([f"shop {number}" for number in range(40)], 48)
    pl.DataFrame({"shop": names, "month": months * 40, "sales": values.ravel().round(2)}).write_csv("shops.csv")
    return "shops.csv"


def test_with_no_options_series_says_what_it_found_and_what_it_could_not_judge(shops):
    code, out, _ = call("series", shops)
    assert code == 0
    for said in ("40 series, by 'shop'", "period is 12", "unusual of 39 series; 0.39 expected by chance"):
        assert said in out
    assert out.split("reason\n")[1].startswith("shop 7 ") and "(typically " in out
    assert "1 series could not be judged" in out and out.endswith("shop 9  all zeros\n")


def test_series_writes_a_row_for_each_series_and_a_report(shops):
    flags = ["--components", "3", "--bandwidth", "robust", "--top", "0"]
    code, out, _ = call("series", shops, *flags, "-o", "found.parquet", "--plot", "report.html")
    assert code == 0 and "1 series could not be judged" in out and "shop 7" not in out
    table = pl.read_parquet("found.parquet")
    assert table.height == 40 and table["PC3"].count() == 39 and table["anomaly"][7]
    assert "<h1>Unusual series in shops.csv</h1>" in Path("report.html").read_text()


def test_the_keys_of_a_parquet_file_come_back_as_text(shops):
    pl.read_csv(shops).write_parquet("shops.parquet")
    assert call("series", "shops.parquet", "-o", "found.parquet").out == call("series", shops).out
    assert pl.read_parquet("found.parquet")["shop"].dtype == pl.String


def test_one_series_is_refused_with_advice(shops):
    pl.read_csv(shops).head(48).drop("shop").write_csv("one.csv")
    code, _, err = call("series", "one.csv")
    assert code == 1 and "too few series" in err and "--by" in err
