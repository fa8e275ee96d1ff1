from pathlib import Path

import numpy as np
import pytest
from running import call

from anomaly import IsolationForest

ROWS = np.random.default_rng(0).normal(size=(300, 2)).round(3)
ROWS[123, 1] = 50
TEXT = "".join(f"{a},{b}\n" for a, b in ROWS)


@pytest.fixture
def decisions():
    return IsolationForest().fit(ROWS).decision_function(ROWS)


def test_each_row_gets_its_index_and_the_forests_decision(decisions, home):
    outcome = call("batch", stdin=TEXT)
    cells = [line.split("\t") for line in outcome.out.splitlines()]
    assert [(int(index), float(score)) for index, score in cells] == list(enumerate(decisions))
    assert (outcome.code, outcome.err, home.exists()) == (0, "anomalies: 1 of 300\n", False)


@pytest.mark.parametrize("line", ["batch -H -f rows.csv", "-f rows.csv -H batch", "batch rows.csv"])
def test_a_file_with_a_header_scores_like_bare_rows(line):
    Path("rows.csv").write_text("a,b\n" + TEXT)
    assert call(*line.split()) == call("batch", stdin=TEXT)


@pytest.mark.parametrize("margin", [0, 0.1, -0.05])
def test_a_margin_counts_by_score(decisions, margin):
    assert call("batch", "-m", margin, stdin=TEXT).err == f"anomalies: {np.sum(decisions <= -margin)} of 300\n"


def test_a_junk_margin_and_text_columns_are_ignored_aloud():
    outcome = call("batch", "-m", "junk", stdin="a,b,mode\n" + TEXT.replace("\n", ",auto\n"))
    margin, column, count = outcome.err.splitlines()
    assert ("junk" in margin, column.endswith(": mode"), count) == (True, True, "anomalies: 1 of 300")


@pytest.mark.parametrize(
    ("flags", "text", "cause"),
    [(["-f", "absent.csv"], "", "cannot read"), ([], "", "empty"), ([], "name\nAda\n", "No numeric rows")],
)
def test_nothing_to_score_exits_1(flags, text, cause):
    outcome = call("batch", *flags, stdin=text)
    assert (outcome.code, outcome.out, cause in outcome.err) == (1, "", True)
