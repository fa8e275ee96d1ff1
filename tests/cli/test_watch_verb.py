from pathlib import Path

import polars as pl
import pytest
from ets_data import ets_values, monthly
from running import call


@pytest.fixture
def shops():
    values = ets_values(1, 6, 56)
    values[:4, 52] += 200
    monthly(values).write_csv("shops.csv")
    return "watch", "shops.csv", "--refit-every", "6"


def test_watch_prints_the_values_and_the_periods_that_broke(shops):
    code, out, _ = call(*shops, "-o", "out.csv", "--plot", "report.html")
    assert code == 0 and "The period is 12 (a year), by the calendar." in out and "4 unusual of 120 rows" in out
    assert out.splitlines()[-1].startswith("2004-05-01") and "4 of 6 series" in out
    assert pl.read_csv("out.csv").filter("anomaly")["month"].to_list() == ["2004-05-01"] * 4
    assert "Many series broke at once in 1 period" in Path("report.html").read_text()


@pytest.mark.parametrize(("since", "code"), [("2004-05", 3), ("last 4", 3), ("2004-06", 0), ("2030-01-01", 0)])
def test_only_the_rows_since_set_the_exit_code(shops, since, code):
    assert call(*shops, "--since", since, "--fail-on-anomaly", "--plot", "report.html").code == code


def test_too_short_a_history_is_an_error_that_names_the_option(shops):
    code, _, err = call(*shops, "--min-history", "100")
    assert code == 1 and "--min-history" in err
