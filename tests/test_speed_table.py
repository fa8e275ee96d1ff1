from importlib import import_module
from pathlib import Path

import pytest


@pytest.fixture
def speed(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks/speed")
    return import_module("table"), import_module("matrix")


def test_a_cell_is_judged_by_its_fastest_peer_and_marked_under_its_target(speed):
    table, matrix = speed
    cell = matrix.Cell("a | library | 3 x 2", iter, ())
    readings = [matrix.Reading(0.002, 120), matrix.Reading(0.1, name="slow"), matrix.Reading(0.003, name="fast")]
    assert table.row(cell, readings) == "| a | library | 3 x 2 | 2 ms | 120 | fast | **1.50x** ▼ |  | slow 50x |"
    assert "| fast | 150% |" in table.row(cell._replace(target=0.25), readings)


def test_a_floor_is_no_peer_and_excuses_a_cell_only_if_it_rules_out_the_target(speed):
    table, matrix = speed
    cell, race = matrix.Cell("a", iter, ()), [matrix.Reading(0.004), matrix.Reading(0.003, name="fast")]
    low, high = (matrix.Reading(seconds, name=f"{seconds} s", floor=True) for seconds in (0.001, 0.002))
    assert table.row(cell, [*race, low]).endswith("| fast | **0.75x** ▼ | 3.00x: 0.001 s |  |")
    assert table.row(cell, [*race, high, low]).endswith("| fast | 0.75x ■ | 1.50x: 0.002 s |  |")


def test_a_new_row_replaces_its_own_and_leaves_the_rest_of_the_page(speed):
    table, _ = speed
    page = f"before\n{table.START}{table.END}\nafter\n"
    for row in ("| b | x | y | 1 |", "| gone | x | y | 2 |", "| a | x | y | 3 |", "| b | x | y | 4 |"):
        page = table.with_row(page, row, ["a | x | y", "b | x | y"])
    rows = "| a | x | y | 3 |\n| b | x | y | 4 |"
    assert page == f"before\n{table.START}\n{table.HEADER}\n{rows}\n{table.END}\nafter\n"
