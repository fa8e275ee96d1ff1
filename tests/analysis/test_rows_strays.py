import numpy as np
import polars as pl
import pytest

import anomaly


def flags(table, **options):
    return anomaly.rows(table, **options).table["anomaly"].to_numpy()


def noise(rows, columns):
    return np.random.default_rng(0).normal(size=(rows, columns))


@pytest.mark.parametrize("columns", [1, 4])
@pytest.mark.parametrize(("n", "count", "size"), [(1000, 20, 20), (3000, 30, -50), (20_000, 60, 100), (200, 8, 40)])
def test_a_group_beyond_a_wide_gap_is_flagged_and_hides_no_lesser_fault(n, count, size, columns):
    table = noise(n, columns)
    table[:count, 0] += size
    table[count, -1] = 15
    found = flags(table)
    assert found[: count + 1].all() and found[count + 1 :].sum() <= 1 + 0.002 * n


def test_a_group_that_breaks_a_relation_is_flagged_by_it_and_hides_no_lesser_fault():
    table = noise(3000, 3)
    table[:, 1] = table[:, 0] + table[:, 1] / 50 + (np.arange(3000) < 40)
    table[40, 2] = 15
    found = anomaly.rows(table).table
    assert found["anomaly"][:41].all() and found["reason"][:40].str.contains("expected when").all()


@pytest.mark.parametrize(
    ("make", "fault"),
    [
        (lambda rng: rng.lognormal(3, 0.6, 2000), lambda values: 9999),
        (lambda rng: rng.integers(1, 6, 2000), lambda values: 99),
        (lambda rng: rng.choice([7, 14, 30, 90], 2000, p=[0.5, 0.3, 0.17, 0.03]), lambda values: 9999),
        (lambda rng: rng.integers(18, 90, 2000), lambda values: -1),
        (lambda rng: rng.lognormal(11, 0.5, 2000), lambda values: values / 1000),
    ],
    ids=["amount", "rating", "menu", "age", "in thousands"],
)
def test_placeholders_and_wrong_units_are_flagged_and_named(make, fault):
    values = make(np.random.default_rng(1)).astype(float)
    values[:30] = fault(values[:30])
    found = anomaly.rows(pl.DataFrame({"other": noise(2000, 1)[:, 0], "y": values})).table
    assert found["reason"][:30].str.starts_with("y is").all(ignore_nulls=False) and found["anomaly"].sum() <= 36


@pytest.mark.parametrize(
    "make",
    [
        lambda rng, rare: {"price": np.where(rare, 200, rng.choice([10, 15], len(rare)))},
        lambda rng, rare: {"millis": rng.lognormal(np.where(rare, 0, 5), 0.3)},
        lambda rng, rare: {"weight": np.where(rare, 500, 10) * rng.lognormal(0, 0.25, len(rare))},
        lambda rng, rare: {"price": (price := rng.lognormal(3, 0.6, len(rare))), "paid": price * (1 - rare / 10)},
    ],
    ids=["price tier", "cache hits", "wholesale", "discount"],
)
def test_hundreds_of_far_rows_are_the_way_of_their_table(make):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(make(rng, rng.random(10_000) < 0.03) | {"other": rng.normal(size=10_000)})
    assert flags(table, alpha=0.001).mean() <= 0.002


@pytest.mark.parametrize("fault", [9999, -999, 65535, -1, 54_000, 0.054])
def test_but_not_if_they_are_placeholders_or_in_a_wrong_unit(fault):
    ages = np.random.default_rng(0).integers(18, 90, (10_000, 2)).astype(float)
    ages[:300, 0] = fault
    assert flags(ages)[:300].all()


@pytest.mark.parametrize("kind", [np.array(["clerk", "director"]), np.array([0, 1])])
def test_a_far_group_that_another_column_accounts_for_is_ordinary_and_hides_nothing(kind):
    rare, table = np.arange(2000) < 50, noise(2000, 2)
    pay = np.where(rare, 400, 40) * np.exp(table[:, 0] / 10)
    pay[50], table[51, 1] = 400, 10
    found = flags(pl.DataFrame({"role": kind[rare.astype(int)], "pay": pay, "other": table[:, 1]}))
    assert found[:50].sum() <= 3 and found[50:52].all()


@pytest.mark.parametrize(("n", "count"), [(1000, 14), (10_000, 50), (10_000, 170)])
def test_a_named_price_tier_is_ordinary_but_a_price_far_for_it_is_not(n, count):
    rng = np.random.default_rng(0)
    tier = np.where(np.arange(n) < count, 3, rng.choice(3, n, p=[0.5, 0.3, 0.2]))
    price = np.array([10, 20, 50, 499])[tier] * rng.uniform(0.8, 1, n)
    price[0] = 49_900
    found = flags(pl.DataFrame({"tier": tier.astype(str), "price": price, "other": rng.normal(size=n)}))
    assert found[0] and found.sum() <= 2 + 0.002 * n


def test_a_second_placeholder_in_the_same_rows_does_not_excuse_the_first():
    table = 30 * noise(5000, 3) + 100
    table[:100, :2] = 9999, 0
    assert flags(table)[:100].all()


@pytest.mark.parametrize("n", [300, 5000])
@pytest.mark.parametrize(
    "make",
    [lambda rng, n: rng.lognormal(3, 1, n), lambda rng, n: rng.exponential(30, n) * (rng.random(n) < 0.6)],
    ids=["prices", "many zeros"],
)
def test_a_lone_negative_value_among_positive_ones_is_flagged(make, n):
    table = np.column_stack([make(np.random.default_rng(1), n), noise(n, 2)])
    table[7, 0] = -25
    assert anomaly.rows(table).table["reason"][7].startswith("value_1 is -25, below")


@pytest.mark.parametrize(
    "make",
    [
        lambda rng, shape: rng.normal(2.6, 1, shape),
        lambda rng, shape: rng.normal(2.2, 1, shape).round(),
        lambda rng, shape: rng.normal(1, 0.8, shape).round(),
        lambda rng, shape: rng.lognormal(size=shape) - 0.06,
        lambda rng, shape: rng.gamma(0.3, size=shape),
    ],
    ids=["normal", "whole", "few levels", "skewed", "crowding at 0"],
)
def test_columns_that_trail_off_to_zero_keep_to_alpha(make):
    table = pl.from_numpy(make(np.random.default_rng(0), (30_000, 4))).with_columns(g=np.arange(30_000) // 300)
    assert flags(table, by="g").mean() < 0.002


def test_the_top_step_of_a_menu_is_ordinary():
    packs = np.random.default_rng(0).choice([1, 6, 12, 24, 144], (2000, 1), p=[0.6, 0.15, 0.15, 0.08, 0.02])
    assert not flags(packs).any()


@pytest.mark.parametrize("marked", ["by a category", "as a step of a menu"])
def test_a_far_heap_of_a_kind_is_ordinary(marked):
    rng, n = np.random.default_rng(0), 24_000
    tier = rng.choice(4, n, p=[0.5, 0.3, 0.188, 0.012])
    table = pl.DataFrame({"g": np.arange(n) // 4000, "other": rng.normal(size=n)})
    if marked == "by a category":
        table = table.with_columns(tier=tier.astype(str), pay=np.where(tier == 3, 100, 40) * rng.lognormal(0, 0.1, n))
    else:
        table = table.with_columns(seats=np.array([1, 2, 3, 9])[tier])
    assert flags(table, by="g").mean() <= 0.002


@pytest.mark.parametrize("spread", [0, 1])
def test_a_far_heap_too_near_for_strays_is_flagged(spread):
    table = noise(20_000, 3)
    table[:25, 0], table[:, 1] = 11 + spread * table[:25, 0], table[:, 1].round()
    assert flags(table)[:25].all()


@pytest.mark.parametrize("usual", [9999, -1])
def test_a_far_group_that_the_baseline_has_is_ordinary(usual):
    values = np.random.default_rng(0).integers(18, 90, (4000, 2))
    values[::40, 0] = usual
    assert flags(values)[::40].all() and flags(values, baseline=2000).sum() <= 8


def test_the_band_of_one_column_leaves_out_exactly_the_flagged_rows():
    values = np.random.default_rng(0).lognormal(3, 1, 4000)
    values[10], values[11:60:2] = -5, 1e6
    found = anomaly.rows(pl.DataFrame({"g": np.arange(4000) % 2, "y": values}), by="g").table
    assert found["anomaly"][10] and found["anomaly"][11:60:2].all()
    assert (found["anomaly"] != found["y"].is_between(found["lower"], found["upper"])).all()


def test_strays_are_told_by_the_baseline_and_leave_other_groups_alone():
    table = pl.DataFrame({"y": np.exp(noise(2000, 1)[:, 0]), "g": np.arange(2000) // 1000})
    changed = table.with_columns(y=pl.when(pl.int_range(2000) >= 1900).then(-1).otherwise("y"))
    assert flags(changed, by="g", baseline=500)[1900:].all()
    changed = table.with_columns(y=pl.when(pl.int_range(2000) >= 1980).then(1e6).otherwise("y"))
    before, after = (anomaly.rows(each, by="g").table["probability"][:1000] for each in (table, changed))
    assert before.equals(after)
