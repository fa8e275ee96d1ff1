import runpy
import sys
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from clean_data import CLEAN, CONTINUOUS
from polars.testing import assert_frame_equal
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from anomaly import features, series
from anomaly.analysis import series_judging
from anomaly.errors import InputError, SettingError
from anomaly.stats.features import FEATURE_NAMES

KEYS = ["Concession", "Type", "ATC2"]
MONTHS = pl.date_range(date(2015, 1, 1), date(2020, 12, 1), "1mo", eager=True)
VERDICTS = ["surprisal", "probability", "anomaly", "reason"]


def seasonal(count=60, seed=0):
    """A row for each series. Number 7 has no season."""
    values = 50 + np.random.default_rng(seed).normal(size=(count, len(MONTHS)))
    values[np.arange(count) != 7] += 5 * np.sin(np.arange(len(MONTHS)) * np.pi / 6)
    return values


def long(values):
    rows, columns = np.divmod(np.arange(values.size), values.shape[1])
    return pl.DataFrame({"shop": [f"s{row}" for row in rows], "month": MONTHS[columns], "sales": values.ravel()})


def test_an_odd_series_is_flagged_with_the_features_that_set_it_apart():
    values = seasonal()
    result = series(long(values))
    assert result.table.columns == ["shop", *FEATURE_NAMES, "PC1", "PC2", *VERDICTS]
    assert result.anomalies["shop"][0] == "s7" and result.expected_by_chance == pytest.approx(0.6)
    reason = result.anomalies["reason"][0]
    assert "season" in reason and "(typically " in reason and "p-value" not in reason
    assert result.table["reason"].count() == result.table["anomaly"].sum()


def test_surprisals_are_plain_leave_one_out_sums_under_a_given_bandwidth():
    matrix = np.array([[1.0, 0.2, 0], [0.2, 0.5, 0], [0, 0, 2]])
    table = series(long(seasonal()), bandwidth=matrix, components=3, method="kde").table
    points = table.select("PC1", "PC2", "PC3").to_numpy()
    logs = multivariate_normal(cov=matrix).logpdf(points[:, None] - points) - np.where(np.eye(60), np.inf, 0)
    np.testing.assert_allclose(table["surprisal"], np.log(59) - logsumexp(logs, axis=1), rtol=1e-6)


def test_with_many_components_a_sample_of_the_series_carries_the_density(monkeypatch):
    table = long(seasonal(200))
    whole = {count: series(table, components=count).table for count in (3, 5)}
    monkeypatch.setattr(series_judging, "MOST_KERNELS", 100)
    assert_frame_equal(series(table, components=3).table, whole[3])
    sampled = series(table, components=5)
    assert sampled.anomalies["shop"][0] == "s7" and "the density is that of at most" in sampled.notes[-2]
    assert 0.8 < np.corrcoef(sampled.table["probability"], whole[5]["probability"])[0, 1] < 0.9999


def test_an_array_is_read_as_features_reads_it_and_a_note_says_how():
    result = series(seasonal().T, period=12)
    np.testing.assert_array_equal(result.table["acf1"], features(seasonal().T, 12)["acf1"])
    assert "Each of the 60 value columns is a series, of 72 times down the rows." in result.notes


def test_every_layout_gives_the_same_verdicts():
    values = seasonal()
    table, names = long(values), pl.Series("shop", [f"s{row}" for row in range(60)])
    layouts = [
        table.sort("month", maintain_order=True),
        pl.DataFrame(values, schema=list(map(str, MONTHS))).insert_column(0, names),
        pl.DataFrame(values, schema=[f"m{n}" for n in range(72)]).insert_column(0, names),
        pl.DataFrame(values.T, schema=names.to_list()).with_columns(month=MONTHS),
        values.T,
    ]
    expected = series(table).table.drop("shop")
    for layout in layouts:
        assert_frame_equal(series(layout).table[:, 1:], expected)


def test_tables_come_back_as_the_kind_that_went_in():
    table = long(seasonal())
    frame = pd.DataFrame(table.to_dict(as_series=False)).astype({"shop": "category"})
    assert series(frame).anomalies["shop"].dtype == frame["shop"].dtype
    assert series(frame.pivot(index="month", columns="shop", values="sales")).anomalies["series"][0] == "s7"
    found = series(table.to_arrow()).anomalies
    assert isinstance(found, pa.Table) and found["shop"][0].as_py() == "s7"


def test_several_values_are_judged_together_and_the_reason_names_the_column():
    table = long(seasonal()).with_columns(cost=np.random.default_rng(1).normal(size=60 * 72))
    found = series(table).anomalies
    assert found["shop"][0] == "s7" and found["reason"][0].startswith("sales: ")
    assert {"sales_acf1", "cost_acf1"} < set(found.columns)


def test_series_without_features_are_listed_and_change_no_other_however_many_they_are():
    extra = np.full((83, 72), np.nan)
    extra[0, :15], extra[1], extra[3:] = np.sin(np.arange(15)), 4.0, 0.0
    result = series(long(np.vstack([seasonal(), extra])))
    assert_frame_equal(result.table[:60], series(long(seasonal())).table)
    assert result.table[60:].select("PC1", *VERDICTS[:3]).null_count().row(0) == (83,) * 4
    reasons = [reason.split(":")[0] for reason in result.unjudged["reason"]]
    assert reasons == ["too short", "constant", "no values", *["all zeros"] * 80]
    assert "83 series could not be judged" in repr(result)


def test_holes_and_late_starts_do_not_stop_a_series_from_being_judged():
    table = series(long(seasonal()).slice(10).sample(fraction=0.95, seed=0, shuffle=True)).table
    assert table["probability"].count() == 60 and table.sort("surprisal")["shop"][-1] == "s7"


@pytest.mark.parametrize("copies", [2, 5])
def test_a_few_copies_of_an_odd_series_do_not_hide_each_other(copies):
    values = seasonal()
    values[8 : 7 + copies] = values[7]
    assert series(long(values)).table["anomaly"][7 : 7 + copies].all()


def test_among_identical_series_only_one_that_differs_is_flagged():
    values = np.tile(seasonal()[0], (40, 1))
    assert series(long(values)).table["probability"].to_list() == [1.0] * 40
    values[3] = seasonal()[7]
    assert series(long(values)).anomalies["shop"].to_list() == ["s3"]


def test_auto_finds_a_series_that_the_components_do_not_show():
    found = {"auto": 0, "kde": 0}
    for seed in range(5):
        values = np.random.default_rng(seed).normal(size=(120, 300))
        values[60, 7] += 12
        for method in found:
            table = series(values, method=method).table
            found[method] += table["anomaly"][7]
            assert (table.sort("surprisal")["probability"].diff().drop_nulls() <= 1e-12).all()
    assert found["auto"] == 5 > found["kde"]


@pytest.mark.parametrize("kind", CLEAN)
def test_like_series_raise_few_false_alarms(kind):
    tables = [series(CLEAN[kind](np.random.default_rng(seed), (100, 500)), period=12).table for seed in range(3)]
    flagged = pl.concat(tables)["anomaly"].sum() / 1500
    assert (0.0025 if kind in CONTINUOUS else 0) <= flagged <= 0.02


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"direction": "up"}, "direction is about single values"),
        ({"baseline": 20}, "baseline"),
        ({"tail": "assumed"}, "assumes no distribution"),
        ({"method": "stl"}, "method must be one of auto, kde"),
        ({"components": 0}, "components"),
        ({"components": 49}, "from 1 to 48"),
        ({"bandwidth": "wide"}, "lookout, robust, normal"),
        ({"bandwidth": np.eye(3)}, "2 x 2"),
        ({"alpha": 2}, "alpha"),
    ],
)
def test_options_that_make_no_sense_are_refused_before_reading(options, message):
    with pytest.raises(SettingError, match=message):
        series("no such file.csv", **options)


def test_too_few_series_is_an_error_that_says_why():
    with pytest.raises(InputError, match="10 are needed, and there are 9"):
        series(long(seasonal(9)))
    with pytest.raises(InputError, match=r"only 8 of 12 .* all zeros"):
        series(long(np.vstack([seasonal(8), np.zeros((4, 72))])))
    with pytest.raises(InputError, match="too short"):
        series(long(seasonal()).head(40), by="month")
    with pytest.raises(SettingError, match="under half of the 12 series"):
        series(long(seasonal(12)), components=6)


def test_a_period_too_long_for_most_series_costs_features_and_is_noted():
    result = series(long(seasonal()), period=60)
    assert result.table["probability"].count() == 60 and any("left out" in note for note in result.notes)


def test_a_key_with_the_name_of_a_result_column_is_kept():
    assert series(long(seasonal()).rename({"shop": "PC1"})).anomalies["PC1_input"][0] == "s7"


def test_the_plot_has_every_series_on_the_map_and_the_flagged_beside_typical_ones():
    values = seasonal()
    values[7, 30] = np.nan
    figure = series(long(values).drop_nans()).plot()
    dots = {trace.name: len(trace.x) for trace in figure.data if trace.xaxis == "x"}
    assert dots["other series"] + dots["flagged"] == 60
    odd, typical = [trace for trace in figure.data if trace.xaxis != "x"][:2]
    assert (odd.name, typical.name) == ("flagged", "typical")
    np.testing.assert_array_equal(odd.y, values[7])
    assert figure.layout.yaxis2.domain == figure.layout.yaxis3.domain
    assert figure.layout.yaxis.domain[0] > figure.layout.yaxis2.domain[1]


def test_the_map_of_many_series_is_thinned_but_keeps_the_flags():
    result = series(np.random.default_rng(0).normal(size=(16, 4500)))
    dots = {trace.name: len(trace.x) for trace in result.plot().data if trace.xaxis == "x"}
    assert dots["other series"] < 3500 and dots["flagged"] == len(result.anomalies)


def test_users_text_stays_text_in_the_report(tmp_path):
    values = seasonal()
    values[3] = 0
    table = long(values).with_columns(pl.col("shop") + "</script><img src=x>").rename({"shop": "<img src=y>"})
    series(table).report(tmp_path / "report.html")
    body = (tmp_path / "report.html").read_text().split("<main>")[1].split("</main>")[0]
    assert "<img" not in body and "\\u003cimg" not in body
    assert "s7&lt;/script&gt;" in body and "all zeros" in body


def test_a_collection_of_flat_series_still_has_a_report(tmp_path):
    result = series(np.ones((30, 12)))
    result.report(tmp_path / "report.html")
    assert len(result.unjudged) == 12 and result.plot().layout.title.text == "No series could be judged."


def test_on_the_pbs_data_the_known_three_lead_and_the_map_is_rs(data_dir):
    result = series(data_dir / "reference/pbs.csv.gz")
    leaders = result.table.sort("probability", nulls_last=True)["ATC2"]
    assert set(leaders[:2]) == {"J06", "C05"} and leaders[2] == "S02"
    assert sorted(result.unjudged["ATC2"]) == ["J06", "R", "S"]
    both = result.table.join(pl.read_csv(data_dir / "reference/pbs_pca_scores.csv"), on=KEYS)
    assert both.height == 333
    for name in ("PC1", "PC2"):
        ours, theirs = both[name].to_numpy(), both[f"{name}_right"].to_numpy()
        # One series has no defined lambda_guerrero, and R's arbitrary value for it moves every score a little.
        np.testing.assert_allclose(ours * np.sign(ours @ theirs), theirs, atol=0.02)


@pytest.mark.parametrize("rule", ["lookout", "robust", "normal"])
def test_with_the_published_tail_the_pbs_probabilities_are_those_of_exact_sums(data_dir, rule):
    table = series(data_dir / "reference/pbs.csv.gz", bandwidth=rule, tail="gpd").table
    both = table.join(pl.read_csv(data_dir / "reference/pbs_kde.csv").filter(method=rule), on=KEYS)
    assert both.height == 333
    np.testing.assert_allclose(both["surprisal"], both["surprisal_exact"], rtol=0.01)
    np.testing.assert_allclose(both["probability"], both["prob_exact"], rtol=0.02)


def test_the_example_names_the_leaders_and_the_series_without_features(data_dir, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["unusual_series.py", str(data_dir / "reference/pbs.csv.gz")])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/unusual_series.py"))
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[-2] for line in lines[1:4]] == ["C05", "J06", "S02"]
    assert lines[6] == "Not judged: General Co-payments R (all zeros)" and len(lines) == 9


def rare_events(seed, count):
    return (np.random.default_rng(seed).random((120, count)) < 0.005).astype(float)


def test_series_of_very_rare_events_keep_to_alpha():
    flags = pl.concat([series(rare_events(seed, 100), period=0).table["anomaly"] for seed in range(12)])
    assert flags.count() > 400 and flags.sum() <= 0.01 * flags.count()


@pytest.mark.parametrize("seed", range(4))
def test_two_series_of_huge_events_stand_out_among_a_few_dozen_of_small_ones(seed):
    rng = np.random.default_rng(seed)
    values = (rng.random((120, 44)) < 0.04) * rng.integers(1, 6, (120, 44)).astype(float)
    values[:, 0] *= 100
    values[rng.integers(120), 1] = 800
    table = series(values, period=0).table[:2]
    assert table["anomaly"].all() and table["reason"].str.contains(" is (high|low): ").all()


def test_series_of_widely_spread_sizes_are_not_flagged_for_the_largest():
    rngs = map(np.random.default_rng, range(12))
    tables = (series(rng.normal(size=(60, 44)) * (1 + rng.pareto(1, 44)), period=0).table for rng in rngs)
    assert sum(table["anomaly"].sum() for table in tables) <= 2 * 0.01 * 12 * 44


def test_many_events_stand_out_among_rare_ones():
    values = rare_events(1, 100)
    values[40:70, 0] = 1
    assert series(values, period=0).table["anomaly"][0]
