import re

import numpy as np
import polars as pl
import pytest

import anomaly
from anomaly.evaluation import roc_auc

ROW = 7


def shop(n=2000, seed=0, holes=0.0, **changes):
    """Related numbers and categories beside a heavy tail. `changes` are made to row `ROW`."""
    rng = np.random.default_rng(seed)
    town, x, noise = rng.integers(0, 6, n), rng.uniform(-2, 2, n), rng.normal(size=(6, n))
    town[ROW], x[ROW], noise[:, ROW] = 0, 0.0, [0, 0, 1, 0, 0, 0]
    columns = {
        "town": np.array(list("ABCDEF"))[town],
        "land": np.array(["north", "south", "west"])[town // 2],
        "rent": 100 + 10 * (town % 3) + noise[0],
        "tilt": x,
        "drag": x**2 + noise[1] / 10,
        "height": 170 + 10 * noise[2],
        "span": 170 + 10 * noise[2] + noise[3],
        "plain": noise[4],
        "fixed": np.full(n, 7.0),
        "heavy": np.exp(2 * noise[5]),
    }
    empty = (rng.random((len(columns), n)) < holes) & (np.arange(n) != ROW)
    table = pl.DataFrame([pl.Series(*each).set(pl.Series(empty[at]), None) for at, each in enumerate(columns.items())])
    for name, value in changes.items():
        table[ROW, name] = value
    return table


def reason(table, **options):
    return anomaly.rows(table, **options).table["reason"][ROW]


@pytest.mark.parametrize("holes", [0.0, 0.15])
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"span": 160}, r"span is 160, below the 1[78].* when height is 180|height is 180, above .* span is 160"),
        ({"drag": 3}, r"drag is 3, above the .* expected when tilt is 0"),
        ({"rent": 110}, r"rent is 110, above the (99|100).* expected when town is A"),
        ({"land": "west"}, r"land is west while town is A, as in no other row"),
        ({"town": "Z"}, r"town is Z, as in no other row"),
        ({"plain": 8}, r"plain is 8, above the expected \S+"),
        ({"height": 1e7}, r"height is 10,000,000, above the expected \S+"),
        ({"fixed": 8}, r"fixed is 8, above the expected 7"),
        ({"heavy": 1e12}, r"heavy is 1,000,000,000,000, above the expected \S+"),
    ],
)
def test_each_kind_of_fault_is_flagged_and_named_beside_a_heavy_tail(change, words, holes):
    assert re.fullmatch(words, reason(shop(holes=holes, **change)))


def test_a_last_digit_wobble_in_a_constant_column_is_ordinary():
    assert anomaly.rows(shop(fixed=7 + 1e-14)).table["probability"][ROW] > 0.1


def test_equal_rows_tie():
    table = pl.concat([shop(300, holes=0.1)] * 2)
    first, second = anomaly.rows(table).table["surprisal"].to_numpy().reshape(2, -1)
    assert first == pytest.approx(second, rel=1e-9)


def test_a_total_that_is_not_the_sum_of_its_parts_names_them_all():
    table = pl.from_numpy(np.random.default_rng(0).lognormal(size=(1000, 3)), ["net", "tax", "fee"])
    table = table.with_columns(total=pl.sum_horizontal(pl.all()) + (pl.int_range(1000) == ROW))
    assert all(f"{name} is" in reason(table) for name in table.columns)


def test_a_curve_is_kept_beside_a_copy_of_its_column():
    assert "expected when tilt is 0" in reason(shop(drag=3).with_columns(drag_in_feet=pl.col("drag") * 3.28))


def test_the_chance_curves_between_random_walks_keep_to_alpha():
    assert (in_groups(np.random.default_rng(0).normal(size=(40, 1000, 50)).cumsum(axis=1)) < 0.001).mean() < 0.0016


def test_an_absurd_value_hides_nothing():
    table = shop(span=160, rent=110)
    table[100, "span"], table[101, "rent"], table[102, "tilt"], table[103, "span"] = 1e200, -1e308, 1e200, 300
    assert anomaly.rows(table).table["anomaly"][[ROW, 100, 101, 102, 103]].all()


def test_direction_and_min_deviation_apply_to_what_a_relation_expects():
    table = shop(rent=110)
    assert reason(table, direction="up", min_deviation=5).startswith("rent is 110, above")
    assert reason(table, direction="down") is None and reason(table, min_deviation=20) is None
    assert reason(table, direction={"rent": "down"}) is None and reason(table, direction={"plain": "down"})


def test_relations_are_learned_and_explained_within_each_group():
    other = shop(seed=1).with_columns(rent=1000 - pl.col("rent"), branch=2)
    table = pl.concat([other, shop(rent=110).with_columns(branch=1)])
    table = table.with_columns(pl.when(pl.int_range(4000) != 2001).then(pl.exclude("branch")).name.keep())
    found = anomaly.rows(table, by="branch").table["reason"][2000 + ROW]
    assert re.fullmatch(r"rent is 110, above the (99|100).* when town is A", found)


def test_a_category_that_the_baseline_never_had_is_flagged_however_often_it_comes():
    table = shop().with_columns(town=pl.when(pl.int_range(2000) < 1800).then("town").otherwise(pl.lit("Z")))
    assert anomaly.rows(table, baseline=1000).table["anomaly"][1800:].all()


@pytest.mark.parametrize("broken", [pl.col("rent") + 10, pl.col("drag") + 1, pl.col("land").reverse()])
def test_a_relation_that_many_rows_break_still_ranks_them_high(broken):
    table = shop()
    changed = pl.concat([table[:50].with_columns(broken), table[50:]])
    labels = (changed != table).select(pl.any_horizontal(pl.all())).to_series()
    assert roc_auc(labels, anomaly.rows(changed).table["surprisal"]) > 0.9


@pytest.mark.parametrize(("n", "alpha", "baseline"), [(500, 0.01, None), (3000, 0.001, None), (1000, 0.01, 500)])
def test_clean_mixed_tables_with_holes_are_flagged_at_about_alpha(n, alpha, baseline):
    tables = pl.concat(shop(n, seed, holes=0.1).with_columns(table=seed) for seed in range(12))
    found = anomaly.rows(tables, by="table", baseline=baseline).table["probability"].to_numpy().reshape(12, n)
    assert alpha / 4 <= (found[:, baseline:] < alpha).mean() <= 2 * alpha


@pytest.mark.parametrize("columns", [2, 10])
def test_five_equal_spikes_in_one_of_several_columns_do_not_mask_each_other(columns):
    tables = np.random.default_rng(0).normal(size=(100, 500, columns))
    tables[:, :5, 0] = 12
    frame = pl.from_numpy(tables.reshape(-1, columns)).with_columns(table=np.arange(50_000) // 500)
    flags = anomaly.rows(frame, by="table").table["anomaly"].to_numpy().reshape(100, 500)
    assert flags[:, :5].all(axis=1).mean() >= 0.95


@pytest.mark.parametrize("n", [10, 25, 120])
@pytest.mark.parametrize("holes", [0.0, 0.6, 0.9])
def test_small_groups_full_of_holes_get_probabilities(n, holes):
    table = shop(40 * n, holes=holes).with_columns(table=np.arange(40 * n) // n, copy="height")
    table = table.with_columns(pl.col("plain").fill_null(0.0))
    for value in (table.drop("table").columns, ["plain", "town"] if holes else ["town", "land"]):
        assert (
            anomaly.rows(table, by="table", value=value).table["probability"].is_between(0, 1).all(ignore_nulls=False)
        )


def test_a_huge_value_in_a_mostly_zero_column_is_flagged():
    found = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        table = (rng.random((1000, 10)) < 0.05) * rng.exponential(10, (1000, 10))
        table[5, 5] = 2000
        found += anomaly.rows(table).table["anomaly"][5]
    assert found >= 17


@pytest.mark.parametrize("columns", [1, 3])
def test_a_gross_fault_that_a_fiftieth_of_the_rows_share_is_no_heavy_tail(columns):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(1000, columns))
    table[:20, 0] += rng.uniform(100, 150, 20)
    assert anomaly.rows(table).table["anomaly"][:20].all()


@pytest.mark.parametrize(
    ("kind", "size"), [("lognormal", 50), ("lognormal", 100), ("standard_cauchy", 100), ("standard_cauchy", 500)]
)
def test_a_lone_heavy_tailed_column_keeps_to_the_default_alpha(kind, size):
    values = getattr(np.random.default_rng(0), kind)(size=50_000)
    table = pl.DataFrame({"group": np.arange(50_000) // size, "y": values})
    assert anomaly.rows(table, by="group", value="y").table["anomaly"].mean() < 0.002


@pytest.mark.parametrize(("exponent", "columns"), [(1.2, 1), (1.5, 4)])
def test_counts_with_a_tail_heavier_than_cauchy_keep_to_alpha_and_still_show_a_shared_fault(exponent, columns):
    tables = np.random.default_rng(0).zipf(exponent, (30, 1000, columns)).astype(float)
    assert (in_groups(tables) < 0.001).mean() < 0.002
    tables[:, :30, 0] = np.linspace(1e40, 2e40, 30)
    assert (in_groups(tables)[:, :30] < 0.001).mean() > 0.9


def in_groups(tables):
    """The probabilities of [group, row, column]."""
    count, size, columns = tables.shape
    frame = pl.from_numpy(tables.reshape(-1, columns), orient="row").with_columns(g=np.arange(count * size) // size)
    return anomaly.rows(frame, by="g", value=frame.columns[:-1]).table["probability"].to_numpy().reshape(count, size)


SKEWED = {
    "log-normal": lambda rng, shape: rng.lognormal(size=shape),
    "shifted and turned": lambda rng, shape: 50 - rng.lognormal(size=shape),
    "related": lambda rng, shape: rng.lognormal(0, 0.5, shape) * rng.lognormal(0, 0.9, (*shape[:2], 1)),
    "weibull": lambda rng, shape: rng.weibull(0.7, shape),
    "counts": lambda rng, shape: rng.negative_binomial(1, 0.15, shape).astype(float),
    "holed": lambda rng, shape: np.where(rng.random(shape) < 0.1, np.nan, rng.lognormal(size=shape)),
}


@pytest.mark.parametrize("size", [25, 50])
@pytest.mark.parametrize("kind", SKEWED)
def test_small_groups_of_skewed_columns_keep_to_alpha(kind, size):
    found = in_groups(SKEWED[kind](np.random.default_rng(0), (10_000 // size, size, 4)))
    assert (found < 0.01).mean() <= 0.02 and (found < 0.001).mean() <= 0.002


@pytest.mark.parametrize("mean", [0, 100])
@pytest.mark.parametrize("skewed_columns", [0, 1])
def test_a_spike_in_a_small_group_is_not_taken_for_skew(mean, skewed_columns):
    tables = np.random.default_rng(0).normal(size=(200, 50, 1 + skewed_columns))
    tables[:, :, 1:] = np.exp(tables[:, :, 1:])
    tables[:, ROW, 0] += 12
    assert (in_groups(tables + mean)[:, ROW] < 0.001).mean() >= 0.95


def test_a_value_that_is_far_even_on_the_log_scale_is_flagged_in_a_small_group():
    tables = np.random.default_rng(0).lognormal(size=(100, 50, 4))
    tables[:, ROW, 0] = np.exp(9)
    assert (in_groups(tables)[:, ROW] < 0.001).mean() >= 0.95


@pytest.mark.parametrize(
    "make",
    [
        lambda rng, shape: rng.normal(size=shape) + 6 * (rng.random(shape) < 0.3),
        lambda rng, shape: rng.gamma(3, size=shape),
    ],
    ids=["two clusters", "gamma"],
)
def test_a_lopsided_column_with_a_short_tail_is_not_taken_for_log_normal(make):
    tables = make(np.random.default_rng(0), (100, 150, 4))
    tables[:, ROW, 0] = tables.mean() + 12 * tables.std()
    assert (in_groups(tables)[:, ROW] < 0.001).mean() >= 0.85


def test_few_rows_of_thousands_of_columns_are_seldom_flagged_but_a_spike_is(monkeypatch):
    monkeypatch.setattr("anomaly.stats.sampling.MOST_RELATED", 100)  # for speed
    table = np.random.default_rng(5000).normal(size=(500, 5000))
    table[ROW, 0] = 12
    flags = anomaly.rows(pl.from_numpy(table).with_columns(g=np.arange(500) // 50), by="g").table["anomaly"]
    assert flags[ROW] and flags.sum() <= 3


def test_a_very_wide_table_is_related_in_blocks_and_kde_refuses_it(monkeypatch):
    monkeypatch.setattr("anomaly.stats.sampling.MOST_RELATED", 4)
    table = np.random.default_rng(0).normal(size=(1000, 11))
    table[:, 10] = table[:, 8] + 0.05 * table[:, 10]
    table[ROW, [8, 10]] = 1, -1
    found = anomaly.rows(table, alpha=1e-4).table
    assert found["anomaly"].arg_true().to_list() == [ROW] and "expected when" in found["reason"][ROW]
    with pytest.raises(anomaly.LimitError, match="at most 1,000 columns"):
        anomaly.rows(np.random.default_rng(0).normal(size=(20, 1001)), method="kde")


@pytest.mark.parametrize("seed", range(3))
def test_kde_flags_the_one_row_with_no_copy_in_a_wide_table(seed):
    rng = np.random.default_rng(seed)
    copies = (rng.normal(size=(50, 70)) + 2 * rng.normal(size=(50, 1))).repeat(4, axis=0)
    table = np.vstack([copies, copies[:1] + 3 * rng.normal(size=70)])
    assert anomaly.rows(table, method="kde").table["anomaly"].arg_true().to_list() == [200]


def fees(rng, groups, size, count, unit):
    """In each group, the first `count` rows have a fee."""
    amounts = unit * rng.normal(100, 10, (groups, size)) * (np.arange(size) < count)
    return pl.DataFrame(
        {"fee": amounts.ravel(), "x": rng.normal(size=amounts.size), "g": np.arange(groups).repeat(size)}
    )


@pytest.mark.parametrize("level", [0, 20])
@pytest.mark.parametrize("unit", [0.01, 100])
@pytest.mark.parametrize(("size", "count"), [(25, 2), (60, 2), (60, 5), (200, 4)])
def test_a_few_like_amounts_in_a_flat_column_are_ordinary_and_a_far_one_is_not(size, count, unit, level):
    table = fees(np.random.default_rng(0), 20, size, count, unit)
    assert anomaly.rows(table.with_columns(pl.col("fee") + level), by="g").table["anomaly"].mean() <= 0.002
    far = table.with_columns(pl.col("fee") * np.where(np.arange(len(table)) % size, 1, 30) + level)
    assert anomaly.rows(far, by="g").table["anomaly"].arg_true().is_in(range(0, len(far), size)).sum() == 20


@pytest.mark.parametrize(("size", "count"), [(60, 1), (1000, 3)])
def test_amounts_that_are_rare_in_a_flat_column_are_flagged(size, count):
    flags = anomaly.rows(fees(np.random.default_rng(0), 1, size, count, 1.0), by="g").table["anomaly"]
    assert flags[:count].all()


@pytest.mark.parametrize("fault", [0, -99])
def test_two_faulty_readings_in_a_flat_column_are_flagged(fault):
    table = pl.DataFrame(
        {"volts": np.r_[fault, fault, np.full(198, 230.0)], "x": np.random.default_rng(0).normal(size=200)}
    )
    assert anomaly.rows(table).table["anomaly"][:2].all()
