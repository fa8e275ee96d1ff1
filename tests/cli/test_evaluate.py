from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from running import call

from anomaly.analysis.judging import METHODS


@pytest.fixture
def sales():
    broken = np.isin(np.arange(300), [100, 250])
    values = 100 - 40 * broken + np.random.default_rng(3).normal(size=300)
    days = [date(2024, 1, 1) + timedelta(n) for n in range(300)]
    table = pl.DataFrame({"day": days, "sales": values.round(2), "outage": np.where(broken, "yes", "no")})
    table.with_columns(shop=pl.lit("north"), audited=pl.lit("no"), remark=None).write_csv("sales.csv")
    return "sales.csv"


def test_evaluate_says_what_it_inferred_and_prints_a_line_for_each_method(sales):
    code, out, err = call("evaluate", sales, "--label", "outage", "--alpha", 1e-5)
    notes, table = out.split("\n\n")
    lines = {line.split()[0]: line.split()[1:] for line in table.splitlines()}
    assert (code, err, list(lines)) == (0, "", ["method", *METHODS, "chance"])
    assert "a history" in notes and "The value is 'sales'." in notes and "2 of 300 rows are labelled" in notes
    assert lines["auto"][:2] == ["1.000", "1.000"] and lines["auto"][3:5] == ["2", "1.000"]
    assert lines["chance"][0] == "0.500"


def test_a_table_on_standard_input_can_be_judged_as_rows(sales):
    flags = ["--label", "outage", "--anomalous", "YES", "--as", "rows", "--separator", "|", "--value", "sales"]
    code, out, _ = call("evaluate", "-", *flags, stdin=Path(sales).read_text().replace(",", "|"))
    assert code == 0 and "isolation_forest" in out and "VUS-PR" not in out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--label fault", "--label 'fault' is not one of the columns"),
        ("--label shop", "data row 1, column 'shop': 'north' is not a label"),
        ("--label sales", "say with --anomalous"),
        ("--label remark", "holds no labels"),
        ("--label audited", "both kinds are needed, and 0 of 300"),
        ("--label outage --anomalous maybe", "'maybe' is not one of the labels in column 'outage': 'no', 'yes'"),
        ("--label outage --value outage", "cannot be --value too"),
        ("--label outage --as rows --period 7", "--period is an option of times"),
        ("--label outage --alpha 2", "alpha must lie between"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(sales, flags, message):
    code, out, err = call("evaluate", sales, *flags.split())
    assert (code, out, err.count("\n")) == (1, "", 1) and message in err


def test_the_label_column_must_be_named(sales):
    code, _, err = call("evaluate", sales)
    assert code == 2 and "--label" in err
