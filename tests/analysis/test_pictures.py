import json
import re
from base64 import b64decode
from dataclasses import replace
from datetime import date, datetime, timedelta
from html import unescape
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
from plotly.offline import get_plotlyjs
from scipy.stats import norm

from anomaly.analysis.findings import Findings
from anomaly.analysis.pictures.figures import figure, tail_figure
from anomaly.analysis.pictures.report import write_report
from anomaly.errors import InputError, SettingError

MARKUP = '</script><!--<b>"%{x}" $&amp;$'


def noise(n, seed=0, **spikes):
    """Noise that stays inside the band, with `at12=9` for a 9 in row 12."""
    values = np.random.default_rng(seed).normal(size=n).clip(-3, 3)
    values[[int(place[2:]) for place in spikes]] = list(spikes.values())
    return values


def findings_of(columns, *, time=None, by=None, question="times", reason="too far", z=None):
    """Judged as standard normal at alpha 0.001, so that what is flagged is known without any method."""
    table = pl.DataFrame(columns)
    values = [name for name in table.columns if name not in (time, by)]
    n = len(table)
    z = np.fmax.reduce(np.abs(table[values].to_numpy()), axis=1).clip(max=1e25) if z is None else z
    table = table.with_columns(
        surprisal=pl.Series(z**2 / 2).fill_nan(None), probability=pl.Series(2 * norm.sf(z)).fill_nan(None)
    )
    flag = pl.col("probability") < 0.001
    table = table.with_columns(anomaly=flag, reason=pl.when(flag).then(pl.lit(reason)))
    series = table[by].rank("dense").cast(pl.Int64).to_numpy() - 1 if by else np.zeros(n, np.int64)
    order = np.lexsort((table[time].rank().to_numpy() if time else np.arange(n), series))
    edges = tuple(np.where(np.isnan(z), np.nan, edge) for edge in (0.0, -3.29, 3.29))
    bands = dict.fromkeys(values, edges) if question == "times" else {}
    if len(bands) == 1:
        table = table.with_columns(expected=edges[0], lower=edges[1], upper=edges[2])
    alpha = np.full(series.max() + 1, 0.001)
    notes = [f"the value is {values[0]}"]
    return Findings(
        question, table, [by] if by else [], time, values, "auto", "auto", alpha, series, order, bands, notes
    )


def traces(picture, name):
    return [trace for trace in picture.data if trace.name == name]


def titles(picture):
    return [unescape(note.text[3:-4]) for note in picture.layout.annotations if note.text.startswith("<b>")]


def axis_titles(picture):
    return [{x.title.text, y.title.text} for x, y in zip(picture.select_xaxes(), picture.select_yaxes(), strict=True)]


class Report(HTMLParser):
    def __init__(self, findings, folder, title="Sales"):
        super().__init__()
        self.tags, self.texts = [], {}
        write_report(findings, folder / "report.html", title=title)
        self.source = (folder / "report.html").read_text("utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        if text.strip():
            self.texts.setdefault(self.tags[-1][0], []).append(text)


def test_a_series_is_drawn_in_time_order_with_its_flags_and_what_the_hover_tells():
    picture = figure(findings_of({"t": [3, 1, 4, 2], "y": [9.0, 1.0, 0.5, 2.0]}, time="t"))
    (line,), (flags,) = traces(picture, "value"), traces(picture, "flagged")
    assert (list(line.x), list(line.y)) == ([1, 2, 3, 4], [1, 2, 9, 0.5])
    assert (list(flags.x), list(flags.text)) == ([3], ["too far"])
    np.testing.assert_allclose(flags.customdata, [[9, 0, 2 * norm.sf(9)]])
    assert set(traces(picture, "expected range")[0].y[:-1]) == {-3.29, 3.29}


def test_dates_stay_dates_and_row_numbers_stand_in_for_absent_times():
    days = pl.date_range(date(2024, 1, 1), date(2024, 1, 3), eager=True)
    dated = figure(findings_of({"t": days, "y": noise(3)}, time="t"))
    assert json.loads(dated.to_json())["data"][-1]["x"] == ["2024-01-01", "2024-01-02", "2024-01-03"]
    assert list(traces(figure(findings_of({"y": noise(3)})), "value")[0].x) == [0, 1, 2]


@pytest.mark.parametrize(
    ("times", "first", "title"),
    [
        (["2024-01-01", "2024-01-02", "2024-01-03"], date(2024, 1, 1), "t"),
        ([1_704_067_200, 1_704_067_260, 1_704_067_320], datetime(2024, 1, 1), "t (UTC)"),
        ([timedelta(minutes=minute) for minute in (1, 2, 3)], 60, "t (seconds)"),
        ([0.5, 1.0, 1.5], 0.5, "t"),
    ],
)
def test_times_are_shown_as_what_they_mean(times, first, title):
    picture = figure(findings_of({"t": times, "y": noise(3)}, time="t"))
    assert traces(picture, "value")[0].x.tolist()[0] == first
    assert picture.layout.xaxis.title.text == title


def test_zoned_times_show_the_local_clock_and_a_clock_change_is_no_hole():
    hours = pl.datetime_range(
        datetime(2024, 3, 31), datetime(2024, 3, 31, 5), "1h", time_zone="Europe/Paris", eager=True
    )
    picture = figure(findings_of({"t": hours, "y": noise(5)}, time="t"))
    assert [time.hour for time in traces(picture, "value")[0].x.tolist()] == [0, 1, 3, 4, 5]
    assert picture.layout.xaxis.title.text == "t (Europe/Paris)"


def test_groups_come_most_surprising_first_and_those_left_out_are_counted():
    columns = {"shop": np.repeat(list("abcde"), 20), "y": noise(100, at25=5, at65=8, at90=6)}
    picture = figure(findings_of(columns, by="shop"), top=3)
    assert titles(picture) == ["d", "e", "b"]
    assert picture.layout.title.text == "The 3 most surprising of 5 series"
    assert not figure(findings_of(columns, by="shop")).layout.title.text


def test_a_flag_is_drawn_on_the_column_that_caused_it():
    picture = figure(findings_of({"calm": noise(60), "mild": noise(60, 1, at7=5), "wild": noise(60, 2, at30=9)}))
    assert titles(picture) == ["wild", "mild", "calm"]
    assert [(trace.yaxis, list(trace.x)) for trace in traces(picture, "flagged")] == [("y", [30]), ("y2", [7])]


def test_a_million_points_make_a_small_figure_that_keeps_every_flag():
    values = noise(1_000_000)
    spikes = np.r_[500_000:500_020, 0, 999_999]
    values[spikes] = np.linspace(5, 9, len(spikes))
    findings = findings_of({"y": values})
    for picture in figure(findings), tail_figure(findings):
        assert len(picture.to_json()) < 600_000
        assert len(traces(picture, "flagged")[0].x) == len(spikes)
    assert set(traces(figure(findings), "flagged")[0].x) == set(spikes)


def test_rows_are_shown_on_the_pair_of_columns_whose_relation_they_break():
    columns = {f"c{seed}": noise(400, seed) for seed in range(8)}
    columns["c5"] = columns["c2"] + 0.05 * columns["c5"]
    columns["c2"][9], columns["c5"][9] = 1.2, -1.2
    picture = figure(findings_of(columns, question="rows", z=np.abs(noise(400, at9=8))))
    assert axis_titles(picture) == [{"c2", "c5"}]
    assert traces(picture, "flagged")[0].customdata[0, 0] == 9
    assert picture.layout.title.text == "The 2 most telling of 8 columns"


def test_a_rare_category_gets_an_axis_and_keeps_its_name_among_many():
    kinds = [f"kind {row % 30}" for row in range(3000)]
    kinds[5] = "rare"
    columns = {"id": [str(row) for row in range(3000)], "x": noise(3000, at5=1), "kind": kinds}
    picture = figure(findings_of(columns, question="rows", z=np.abs(noise(3000, at5=8))))
    assert axis_titles(picture) == [{"x", "kind"}]
    assert picture.layout.yaxis.ticktext[round(traces(picture, "flagged")[0].y[0])] == "rare"


def test_rows_of_one_column_are_drawn_against_their_number_group_by_group():
    picture = figure(findings_of({"g": [1, 2] * 50, "y": noise(100, at3=9, at4=6)}, by="g", question="rows"))
    assert titles(picture) == ["g 2", "g 1"]
    assert [(trace.x[0], trace.y[0]) for trace in traces(picture, "flagged")] == [(3, 9), (4, 6)]


def test_the_tail_shows_the_share_at_least_as_large_with_ties_and_without_unjudged_rows():
    picture = tail_figure(findings_of({"y": [1.0, 2.0, np.nan, 2.0, 4.0]}))
    assert list(traces(picture, "observed")[0].y) == [1, 0.75, 0.75]
    assert list(traces(picture, "flagged")[0].y) == [0.25]
    np.testing.assert_allclose(traces(picture, "fitted")[0].y, 2 * norm.sf([1, 2, 2, 4]))
    assert set(traces(picture, "alpha 0.001")[0].y) == {0.001}


def test_an_absurd_surprisal_leaves_the_tail_readable():
    picture = tail_figure(findings_of({"y": noise(500, at9=1e200)}))
    assert picture.layout.xaxis.range[1] < 10
    assert picture.layout.yaxis.range[0] > -8
    assert traces(picture, "flagged")[0].customdata[0, 0] == pytest.approx(5e49)


def test_the_report_holds_the_counts_the_notes_the_findings_and_its_own_script(tmp_path):
    report = Report(findings_of({"y": noise(2000, at4=6, at70=-9)}), tmp_path)
    assert report.texts["dd"] == ["2", "2", "2,000"]
    assert "the value is y" in report.texts["p"][0]
    assert report.texts["td"][:3] == ["70", "-9", "-3.29 to 3.29"]
    assert get_plotlyjs() in report.source
    assert {link for _, each in report.tags for link in (each.get("src"), each.get("href"))} == {None, "data:,"}


@pytest.mark.parametrize("question", ["times", "rows"])
@pytest.mark.parametrize(
    ("values", "heading"),
    [
        (noise(50), "Nothing unusual was found"),
        ([0.0], "Nothing unusual was found"),
        ([np.nan] * 3, "No row could be judged"),
    ],
)
def test_a_report_without_findings_says_so(tmp_path, question, values, heading):
    report = Report(findings_of({"a": values, "b": values}, question=question), tmp_path)
    assert report.texts["h2"][0] == heading
    assert "td" not in report.texts


@pytest.mark.parametrize("question", ["times", "rows"])
def test_the_users_text_stays_text(tmp_path, question):
    time = "t" + MARKUP
    columns = {"g": [MARKUP] * 50, time: np.arange(50), MARKUP: noise(50, at3=9)}
    findings = findings_of(columns, time=time, by="g", question=question, reason=MARKUP)
    report = Report(findings, tmp_path, title=MARKUP)
    assert report.texts["title"] == report.texts["h1"] == [MARKUP]
    assert report.texts["td"].count(MARKUP) == 2
    assert "b" not in dict(report.tags)
    assert len(report.texts["script"]) == 4
    picture = figure(findings)
    assert titles(picture) == [unescape(traces(picture, "flagged")[0].text[0])] == [MARKUP]
    assert not re.search(r'script>|<!--|\\"%\{|\$|&amp;', json.dumps(json.loads(report.texts["script"][0])))


def test_a_figure_with_no_row_in_time_says_so():
    picture = figure(replace(findings_of({"y": noise(5)}), order=np.arange(0)))
    assert picture.layout.title.text == "No row has a place in time."


def test_bad_arguments_name_their_cause(tmp_path):
    findings = findings_of({"y": noise(5)})
    with pytest.raises(SettingError, match="top"):
        figure(findings, top=0)
    with pytest.raises(InputError, match="absent"):
        write_report(findings, tmp_path / "absent" / "report.html", title="")


@pytest.mark.parametrize("reason", ["flow (l/s) is frozen at 0.1", "the growth of flow (l/s) becomes quieter"])
def test_a_change_is_marked_on_the_column_that_its_reason_names(reason):
    z = np.where(np.arange(50) == 20, 5.0, 0.0)
    columns = {"flow": np.full(50, 2.0), "flow (l/s)": np.full(50, 0.1)}  # both in the band, and the first nearer out
    assert titles(figure(findings_of(columns, reason=reason, z=z), top=1)) == ["flow (l/s)"]


@pytest.mark.parametrize("question", ["times", "rows"])
def test_a_report_holds_the_figures_that_plotly_would_write(question, tmp_path):
    def plain(part):
        if isinstance(part, dict) and "bdata" in part:
            cells = np.frombuffer(b64decode(part["bdata"]), part["dtype"])
            cells = np.where(np.isnan(cells), None, cells).reshape(json.loads(f"[{part.get('shape', -1)}]"))
            return cells.tolist()
        if isinstance(part, dict) and "milliseconds" in part:
            return np.frombuffer(b64decode(part["milliseconds"]), "<M8[ms]").tolist()
        if isinstance(part, str) and re.fullmatch(r"2024-[-\dT:]+", part):
            return datetime.fromisoformat(part)
        if isinstance(part, dict):
            return {key: plain(value) for key, value in part.items() if value != []}
        return [plain(value) for value in part] if isinstance(part, list) else part

    hours = [datetime(2024, 1, 1) + timedelta(hours=hour) for hour in range(200)]
    columns = {"when": hours, "a": noise(200, at12=9, at50=np.nan, at52=np.nan, at90=1e9), "b": np.ones(200)}
    findings = findings_of(columns, time="when", question=question)
    write_report(findings, tmp_path / "report.html", title="")
    charts = re.findall('"application/json">(.*?)</script>', (tmp_path / "report.html").read_text("utf-8"))
    wanted = [figure(findings).to_json(), tail_figure(findings).to_json()]
    assert plain(list(map(json.loads, charts))) == plain(list(map(json.loads, wanted)))
