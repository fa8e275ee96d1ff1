import os
import pty
import subprocess
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from running import COMMAND, call, run

import anomaly


@pytest.fixture
def sales():
    values = 100 + 20 * (np.arange(400) % 7 >= 5) + np.random.default_rng(3).normal(size=400)
    values[250] -= 40
    days = [date(2024, 1, 1) + timedelta(n) for n in range(400)]
    pl.DataFrame({"day": days, "sales": values.round(2)}).write_csv("sales.csv")
    return "sales.csv"


def test_with_no_options_times_says_what_it_inferred_and_what_it_found(sales):
    code, out, _ = call("times", sales)
    assert code == 0
    for said in ("'day'", "'sales'", "1 day", "period is 7", "unusual of 400 rows; 0.4 expected by chance"):
        assert said in out
    first = out.split("reason\n")[1].splitlines()[0]
    assert first.startswith("2024-09-07") and "below the expected 1" in first


def test_direction_and_min_deviation_repeat_and_name_columns(sales):
    def found(*flags):
        assert call("times", sales, "-o", "out.csv", *flags).code == 0
        return pl.read_csv("out.csv")["anomaly"][250]

    assert found("--direction", "up", "--direction", "sales=down")
    assert not found("--direction", "sales=up")
    assert not found("--min-deviation", "sales=50")
    assert "'sails'" in call("times", sales, "--direction", "sails=up").err
    assert "'far'" in call("times", sales, "--min-deviation", "sales=far").err


@pytest.mark.parametrize("verb", ["times", "rows"])
@pytest.mark.parametrize("extension", ["csv", "parquet", "jsonl", "xlsx"])
def test_the_output_file_is_the_librarys_table(sales, verb, extension):
    assert call(verb, sales, "--alpha", "0.01", "-o", f"out.{extension}").code == 0
    read = {"csv": pl.read_csv, "parquet": pl.read_parquet, "jsonl": pl.read_ndjson, "xlsx": pl.read_excel}[extension]
    expected = getattr(anomaly, verb)(sales, alpha=0.01).table
    assert_frame_equal(read(f"out.{extension}").drop("day", "reason"), expected.drop("day", "reason"))


@pytest.mark.parametrize("verb", ["times", "rows"])
def test_the_report_is_one_offline_file(sales, verb):
    assert call(verb, sales, "--plot", "report.html").code == 0
    page = Path("report.html").read_text()
    assert f"Unusual {verb} in sales.csv" in page and "<script src=" not in page


def test_flags_reach_the_library_and_repeat(sales):
    table = pl.read_csv(sales).with_columns(cost=pl.col("sales") * 2)
    pl.concat(
        table.with_columns(shop=pl.lit(shop), floor=pl.lit(floor)) for shop, floor in ["a1", "a2", "b1"]
    ).write_csv("long.csv")
    flags = "--time day --value sales --value cost --by shop --by floor --method stl --robust --period 7 --tail gpd"
    out = call("times", "long.csv", *flags.split(), "--alpha", "0.01", "--direction", "down", "--top", "2").out
    assert "3 series" in out and "(method stl, alpha 0.01)" in out and "above" not in out and "more" in out


def test_standard_input_is_read_and_rows_without_a_time_are_numbered_from_zero():
    values = np.random.default_rng(0).normal(size=100)
    values[41] = 30
    out = call("rows", "-", stdin="\n".join(map(str, values))).out
    assert out.splitlines()[-1].startswith("41 ")


def test_users_text_cannot_drive_the_terminal():
    table = pl.DataFrame({"x\x1b[2J": np.append(np.random.default_rng(0).normal(size=99), 50)})
    table.write_parquet("odd.parquet")
    out = call("times", "odd.parquet").out
    assert "is 50" in out and "\x1b" not in out


@pytest.mark.parametrize(
    ("text", "flags", "said"),
    [
        ("", [], ["empty"]),
        ("day,sales\n", [], ["no rows"]),
        ("day,name\n" + "".join(f"2024-01-{n:02},x{n}y\n" for n in range(1, 29)), [], ["no numeric column", "--value"]),
        ("day,sales\n2024-01-01,1\n2024-01-02,5\n", [], ["too few rows", "10"]),
        (
            "ordered,shipped,sales\n"
            + "".join(f"2024-01-{n:02},2024-02-{n * 5 % 28 + 1:02},{n % 5}\n" for n in range(1, 29)),
            [],
            ["'ordered'", "'shipped'", "--time"],
        ),
        ("sales\n1\n", ["-o", "out.doc"], ["must end in"]),
        ("sales\n1\n", ["-o", "data.csv"], ["is the input"]),
        ("sales\n1\n", ["--plot", "missing/report.html"], ["does not exist"]),
    ],
)
def test_a_file_that_cannot_be_judged_gets_one_line_with_the_cause(text, flags, said):
    Path("data.csv").write_text(text)
    code, out, err = call("times", "data.csv", *flags)
    assert (code, out, err.count("\n")) == (1, "", 1) and all(words in err for words in said)
    assert Path("data.csv").read_text() == text


def test_long_work_shows_progress_on_a_terminal(sales):
    os.mkfifo("slow.csv")
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [*COMMAND, "times", "slow.csv"], stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(theirs)
        shown = b""
        while b"reading" not in shown:  # the command waits on the pipe until the bar has been seen
            shown += os.read(ours, 4096)
        Path("slow.csv").write_text(Path(sales).read_text())
        assert b"unusual of 400 rows" in process.communicate()[0]
    os.close(ours)


@pytest.mark.parametrize("line", ["times sales.csv --plot sales.html", "rows sales.csv", "series shops.csv --by shop"])
def test_a_process_prints_all_of_its_findings_and_loads_no_library_that_it_can_do_without(sales, line):
    values = np.random.default_rng(0).normal(size=1200)
    pl.DataFrame({"shop": np.repeat(np.arange(30), 40), "sales": values}).write_csv("shops.csv")
    wanted = call(*line.split())
    outcome = run(*line.split(), env={"PYTHONPROFILEIMPORTTIME": "1", "PYTHONUNBUFFERED": ""})
    assert (outcome.code, outcome.out) == (0, wanted.out)
    imported = {line.rpartition("|")[2].strip() for line in outcome.err.splitlines()}
    assert "polars" in imported
    assert not imported & {"scipy.special", "scipy.linalg", "scipy.fft", "narwhals", "plotly.io", "rich", "fastexcel"}


@pytest.mark.parametrize("stream", [1, 2])
def test_a_command_succeeds_with_a_standard_stream_closed(tmp_path, stream):
    assert subprocess.call(["sh", "-c", f'"$@" {stream}>&-', "sh", *COMMAND, "-s", tmp_path, "ls"]) == 0
