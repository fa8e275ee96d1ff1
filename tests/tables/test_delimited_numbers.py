import random

import pytest
from polars.testing import assert_frame_equal

from anomaly import InputError
from anomaly.tables import delimited
from anomaly.tables.read import read_table

LATE_CELLS = [
    *("", " ", '""', "nan", "NaN", "NA", "-", "inf", "-Infinity", "1e400", "Total", "true", "2024-01-31"),
    *("7", "007", "+1.5", ".5", "5.", " 2.5", "2.5 ", '"2.5"', '" 2.5"', '"2,5"', "1.234", "1.234.567", '"1,234.5"'),
    *("2.5x", "2.5 kg", "2.5%", "0x10", "1_0", "1e", "1.5.", "--1", "1 5", "0.1234567890123456789012"),
]


def outcome(text):
    try:
        return read_table(text.encode())
    except InputError as error:
        return str(error)


POINTS = [(",", []), (";", ["1.234"]), (",", ["word", "3.25"]), ("\t", ["1.234.567", "2.500"])]
COMMAS = [(";", []), (";", ["1.234"]), (";", ["1,234", "3.25"]), (";", ["St. Louis", "2,500"]), ("\t", ["3,5"])]


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("late", [*LATE_CELLS, "1,234", "1,234,567", ",5", "5,", "1,5e3", "1.234,5", ",", "."])
def test_decimals_read_straight_as_numbers_are_those_read_by_way_of_text(late, mark, monkeypatch):
    chance = random.Random(late)
    for separator, others in POINTS if mark == "." else COMMAS:
        rows = [[f"{chance.gauss(0, 9):.2f}".replace(".", mark), *others] for _ in range(delimited.TELLING_ROWS + 20)]
        rows[-5][0] = late
        text = "\n".join(map(separator.join, [list("abc")[: len(rows[0])], *rows]))
        quick = outcome(text)
        with monkeypatch.context() as patch:
            patch.setattr(delimited, "plain_decimals", lambda cells, mark: False)
            plain = outcome(text)
        if isinstance(plain, str):
            assert quick == plain
        else:
            assert_frame_equal(quick, plain, check_exact=True)
