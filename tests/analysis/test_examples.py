import runpy
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

import anomaly

EXAMPLES = Path(__file__).parents[2] / "examples"


def printed_rows(script, data, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [script, str(data)])
    runpy.run_path(str(EXAMPLES / script))
    return [line.split() for line in capsys.readouterr().out.splitlines()[1:]]


def test_the_wars_and_epidemics_of_france_stand_out(data_dir, monkeypatch, capsys):
    ages = Counter()
    for year, _, count in printed_rows(
        "french_mortality.py", data_dir / "reference/fr_mortality.csv", monkeypatch, capsys
    ):
        ages[int(year)] += int(count)
    known = {1832, 1849, 1870, 1871, 1914, 1915, 1918, 1940}
    assert known <= set(ages) and sum(ages[year] for year in known) > 0.8 * ages.total()


def test_spring_2020_leads_the_weeks_of_the_united_states(data_dir, monkeypatch, capsys):
    weeks = printed_rows("us_mortality.py", data_dir / "reference/us_stmf.csv", monkeypatch, capsys)
    assert weeks[0] == ["2020-04-13", "85+", "0.0017"]
    assert [week[:7] for week, _, _ in weeks[:3]] == ["2020-04"] * 3


def test_with_nothing_but_the_method_and_tail_the_us_probabilities_are_rs(data_dir):
    table = anomaly.times(data_dir / "reference/us_stmf.csv", method="stl", tail="gpd").table
    keys = pl.read_csv(data_dir / "reference/us_stmf.csv").select("Year", "Week", "AgeGroup")
    answers = keys.join(pl.read_csv(data_dir / "reference/stl_us_stmf.csv"), on=keys.columns, maintain_order="left")
    np.testing.assert_allclose(table["probability"], answers["prob"], rtol=1e-3)
    np.testing.assert_allclose(table["expected"], answers["trend"] + answers["season"], rtol=1e-9)
