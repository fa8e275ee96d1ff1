"""Each page does its job in headless Chromium, against a real service. Any console error fails a test."""

import re
import shutil
from contextlib import contextmanager

import pytest
from running import PATIENCE_SECONDS, START, csv_text, noise, serving

from anomaly import Store
from anomaly.live.monitor import Monitor
from anomaly.live.store import Arrival
from anomaly.store import incidents

playwright = pytest.importorskip("playwright.sync_api", reason="the browser tests need the playwright package")
CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="the browser tests need chromium on the PATH")
expect = playwright.expect
expect.set_options(timeout=PATIENCE_SECONDS * 1000)

MARKUP = "<script>window.ran=1</script><img src=x><b>&amp;"


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        # No name resolves, so that the browser's own background calls go nowhere.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        launched = driver.chromium.launch(executable_path=CHROMIUM, args=[rules])
        yield launched
        launched.close()


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Its address, and its store. Each test has models of its own."""
    folder = tmp_path_factory.mktemp("store")
    with serving("-s", folder) as running, Store(folder) as store:
        yield str(running.client.base_url), store


@pytest.fixture
def store(service):
    yield service[1]
    for name in service[1].names():
        service[1].delete(name)
    Monitor(service[1], 10).review()  # takes away the fleet incidents of those


@contextmanager
def visiting(browser, address, **options):
    """A page whose `errors` must be empty at the end."""
    with browser.new_context(base_url=address, timezone_id="Asia/Kolkata", **options) as context:
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        page = context.new_page()
        page.errors = []
        page.on("console", lambda said: said.type in ("error", "warning") and page.errors.append(said.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        yield page
        context.close()
        assert page.errors == []


@pytest.fixture
def page(browser, service, store):
    with visiting(browser, service[0]) as opened:
        yield opened


def expect_refusals(page, *statuses):
    """The browser logs each refused call."""
    assert {re.search(r"status of (\d+)|net::", error)[1] for error in page.errors} == {*statuses}
    page.errors.clear()


def troubled(store, name, labels=None, column="temp", jump=40, count=200):
    """A model whose newest point opens an incident. Returns the incident's id."""
    points = [{"timestamp": each["timestamp"], column: each["temp"], "load": each["load"]} for each in noise(count)]
    points[-1][column] += jump
    store.ingest_batch((Arrival(name, point, labels=labels) for point in points), preset="light")
    return store.incidents(model=name, order="newest").incidents[0].id


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def tip_of_the_flag(page, point_at):
    expect(page.locator(".plot.low .point")).to_be_attached()  # the last chart to be drawn
    plot = page.locator(".panel").first
    box = plot.locator(".scatterlayer .trace").last.locator(".point").last.bounding_box()
    point_at(box["x"] + box["width"] / 2 - 2, box["y"] + box["height"] / 2)
    return plot.locator(".tip")


def test_the_overview_ranks_searches_and_marks_incidents(page, store):
    troubled(store, "mild", {"job": "db"}, jump=12)
    severe = troubled(store, "severe", {"job": "api"}, jump=900)
    page.goto("/")
    names = page.locator("#open .name")
    expect(names).to_have_text(["severe", "mild"])
    expect(page.locator("h1")).to_have_text("2 open incidents")
    expect(page.locator("#open li").first).to_contain_text(store.incident(severe).summary)
    mark = button(page.locator(f'[data-incident="{severe}"]'), "Expected")
    mark.press("Enter")
    expect(names).to_have_text(["mild", "severe"])
    expect(mark).to_be_focused()
    assert store.incident(severe).mark == "expected"
    page.get_by_label("Search models and labels").fill("job=db")
    expect(names).to_have_text(["mild"])
    store.retire(["mild"])
    expect(page.locator("#closed .name")).to_have_text(["mild"])


def test_a_counter_is_shown_by_its_rises_and_says_so(page, store):
    troubled(store, "gauge")
    rises = [round(each["load"]) for each in noise(199)] + [5]
    points = [{"timestamp": START + 60 * n, "sent": sum(rises[: n + 1])} for n in range(200)]
    store.model("counter", preset="light", column_types={"sent": "counter"}).ingest_many(points)
    page.goto("/")
    expect(page.get_by_role("img", name="Recent values of temp")).to_be_visible()
    line = page.get_by_role("img", name="Recent rises of sent").locator("polyline").get_attribute("points")
    depths = [float(pair.split(",")[1]) for pair in line.split()]
    assert depths[-1] == max(depths)
    page.goto("/anomalies.html?model=counter")
    expect(page.locator("#flags")).to_contain_text("sent rose by 5")


def test_a_silent_model_is_retired_from_its_incident(page, store):
    store.model("gone", preset="light")
    with store.sessions.database.writing() as connection:
        connection.execute("UPDATE models SET arrived = ?, reports = 10, longest_gap = 1", (START,))
        incidents.open_silences(connection, START + 60, START, reports=10, gaps=3, least=30)
    page.goto("/")
    button(page.locator("#open"), "Retire…").click()
    button(page.get_by_role("dialog"), "Retire").click()
    expect(page.locator("#closed .name")).to_have_text(["gone"])
    assert "gone" in store


def test_a_fleet_incident_is_one_row_and_its_link_shows_its_members(page, store):
    for number in range(6):
        troubled(store, f"host{number}", count=120)
    Monitor(store, 10).review()
    [fleet] = store.incidents(kind="fleet", state="open").incidents
    page.goto("/")
    expect(page.locator("#open li")).to_have_count(1)
    page.get_by_role("link", name="Show its models").click()
    expect(page).to_have_url(re.compile(rf"/\?incident={fleet.id}$"))
    expect(page.locator("#members .name")).to_have_count(6)
    button(page.locator("#linked"), "Confirmed").click()
    expect(page.locator('#members [aria-pressed="true"]')).to_have_count(6)
    page.goto(f"/?incident={fleet.id + 1000}")
    expect(page.locator("#linked")).to_contain_text("That incident is not here")
    page.goto("about:blank")
    expect_refusals(page, "404")


def test_the_manager_pages_trains_schedules_and_asks_before_it_destroys(page, store):
    store.ingest_batch(Arrival(f"warm{number:02}", {"x": 1}) for number in range(55))
    model = store.model("pump", preset="light")
    model.ingest_many(noise(60))
    page.goto("/modelmanager.html")
    button(page, "Next").click()
    expect(page.locator("#models tr")).to_have_count(6)
    expect(page.locator("#models tr").last).to_contain_text("warming 1/50")
    page.get_by_label("Search models and labels").fill("pump")
    button(page, "Train pump").click()
    expect(page.locator("#models")).to_contain_text("point 60")
    button(page, "Fine-tune pump").click()
    button(page.get_by_role("dialog"), "Fine-tune").click()
    expect(page.get_by_text("Successfully fine-tuned")).to_be_visible()
    button(page, "pump").click()
    expect(page.get_by_role("dialog")).to_contain_text("pinned")
    page.get_by_label("While the ring fills").fill("75")
    button(page, "Save schedule").click()
    expect(page.get_by_text("Training schedule updated")).to_be_visible()
    page.keyboard.press("Escape")
    button(page, "Reset pump").click()
    button(page, "Cancel").click()
    assert (model.metadata()["schedule"]["below_max"], model.metadata()["data_points"]) == (75, 60)
    for verb, after in ("Reset", "warming 0/50"), ("Delete", "Nothing matches"):
        button(page, f"{verb} pump").click()
        button(page.get_by_role("dialog"), verb).click()
        expect(page.locator("main")).to_contain_text(after)
    assert "pump" not in store


def test_the_trainer_feeds_lines_and_scores_a_point(page, store):
    store.model("fresh", preset="light")
    page.goto("/modeltrainer.html?model=fresh")
    page.get_by_label("Column").first.fill("temp")
    page.get_by_label("Value").first.fill("70")
    button(page, "Ingest").click()
    expect(page.locator("#verdict")).to_contain_text("Collecting data (1/50 points).")
    button(page, "Generate 80 demo points").click()
    lines = page.get_by_label("JSON lines")
    lines.fill(lines.input_value() + '\n{"temp": "hot"}')
    button(page, "Send lines").click()
    expect(page.locator("#counts")).to_have_text(re.compile(r"32 scored · \d+ flagged · 48 warming · 1 failed"))
    expect(page.locator("#failures")).to_have_text("Line 81: Parameter 'temp' must be a numeric value.")
    page.get_by_label("Value").first.fill("7000")
    button(page, "Score only").click()
    expect(page.locator("#verdict")).to_contain_text("temp is 7,000")
    expect(page.locator("#verdict tr", has_text="distance")).to_contain_text("flags")
    button(page, "Train now").click()
    expect(page.get_by_text("Model fresh trained")).to_be_visible()
    assert store.model("fresh").metadata()["last_trained_at"] == 81
    expect_refusals(page, "400")


def test_the_charts_go_from_warming_to_live_and_zoom_to_detail(page, store):
    model, points = store.model("pump", preset="light"), noise(2000)
    model.ingest_many(points[:10])
    page.goto("/visualize.html")
    page.get_by_role("link", name="pump").click()
    expect(page.locator("#state")).to_contain_text("It has 10 of the 50 points")
    model.ingest_many(points[10:])
    expect(page.locator(".legend")).to_contain_text("2,000 points, thinned")
    expect(page.locator("#statistics tr").first).to_contain_text(f"{max(each['temp'] for each in points):g}")
    box = page.locator(".nsewdrag").first.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 40)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.6, box["y"] + 40, steps=3)
    page.mouse.up()
    expect(page.locator(".legend")).to_contain_text(re.compile(r"Flagged(19|20)\d points · drag"))
    assert float(re.search(r"start=([\d.]+)", page.url)[1]) == pytest.approx(START + 60 * 1000, abs=60 * 5)
    button(page, "1h").click()
    expect(page.locator(".legend")).to_contain_text("61 points")
    button(page, "temp").click()
    expect(page.locator(".panel h3")).to_have_text(["load"])


def test_a_notices_link_opens_its_incident_which_can_be_excluded_and_tuned(page, store):
    incident = troubled(store, "pump", count=1000)
    model = store.model("pump")
    page.goto(f"/anomalies.html?model=pump&incident={incident}")
    summary = store.incident(incident).summary
    expect(page.locator("#featured")).to_contain_text(summary)
    expect(page.locator("#rate")).to_contain_text("1 of 80 scored")
    expect(page.locator("#flags tr")).to_contain_text([summary])
    expect(tip_of_the_flag(page, page.mouse.move)).to_contain_text(summary)
    page.get_by_role("slider").press("End")
    flags = sum(stored.probability is not None and stored.probability < 0.01 for stored in model._stored(None))
    expect(page.locator("#alpha-outcome b")).to_contain_text(f"from {flags} flags")
    assert model.metadata()["settings"]["alpha"] == 1e-4
    button(page, "Apply").click()
    expect(page.locator("#alpha-now")).to_have_text("alpha is 0.01")
    button(page.locator("#featured"), "Exclude…").click()
    button(page.get_by_role("dialog"), "Exclude").click()
    expect(page.locator(".panel").first.locator(".shapelayer path")).to_have_count(1)
    settings = model.metadata()["settings"]
    assert (settings["alpha"], list(map(list, settings["excluded"]))) == (0.01, [[START + 60 * 999] * 2])
    button(page, "Include again").click()
    expect(page.locator("#excluded-section")).to_be_hidden()


def test_markup_stays_text_and_nothing_overflows_a_phone(browser, service, store):
    store.ingest_batch([Arrival("odd", {"timestamp": START - 60, "mode": MARKUP}, labels={MARKUP: MARKUP})])
    troubled(store, "odd", column=MARKUP, count=100)
    phone = {"viewport": {"width": 360, "height": 1400}, "color_scheme": "dark", "has_touch": True}
    with visiting(browser, service[0], **phone) as page:
        for path in ("/", "/modelmanager.html", "/anomalies.html?model=odd", "/modeltrainer.html?model=odd"):
            page.goto(path)
            if "trainer" in path:
                expect(page.get_by_label("Column").first).to_have_value(MARKUP)
                button(page, "Score only").click()
            elif "manager" in path:
                button(page, "odd").click()
                expect(page.get_by_role("dialog")).to_contain_text(f"categorical: {MARKUP}")
            elif "anomalies" in path:
                expect(page.locator(".ytick", has_text="<script")).to_have_count(1)
                expect(tip_of_the_flag(page, page.touchscreen.tap)).to_contain_text(f"{MARKUP} is ")
            expect(page.locator("main")).to_contain_text(MARKUP)
            assert page.locator("main img, main script, dialog img").count() == 0
            assert page.evaluate("[window.ran, document.documentElement.scrollWidth]") == [None, 360]


def test_a_dropped_file_gets_its_report_in_a_sandbox(page):
    points = [{"timestamp": each["timestamp"], "<b>temp": each["temp"]} for each in noise(300)]
    points[200]["<b>temp"] = 77.5
    page.goto("/report.html")
    page.locator("#file").set_input_files({"name": "none.csv", "mimeType": "text/csv", "buffer": b""})
    expect(page.locator("#status .notice")).to_contain_text("none.csv")
    expect_refusals(page, "400")
    carrying = "text => { const d = new DataTransfer(); d.items.add(new File([text], '<i>.csv')); return d; }"
    page.dispatch_event("#drop", "drop", {"dataTransfer": page.evaluate_handle(carrying, csv_text(points))})
    report = page.frame_locator("iframe")
    expect(report.locator("h1")).to_have_text("Unusual times in <i>.csv")
    expect(report.locator("tbody tr").first).to_contain_text("77.5")
    expect(report.locator(".chart .main-svg").first).to_be_attached()
    assert report.locator("body").evaluate("() => window.origin") == "null"


def test_the_token_is_asked_for_and_an_empty_or_stopped_service_says_so(browser, tmp_path):
    with (
        serving("-s", tmp_path, env={"ANOMALY_TOKEN": "open-sesame"}) as running,
        visiting(browser, str(running.client.base_url)) as page,
    ):
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto("/")
        for token, then in ("wrong", "That token was not accepted."), ("open-sesame", "No models yet"):
            page.get_by_label("Token", exact=True).fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_text(then)).to_be_visible()
        page.goto("/anomalies.html?model=gone")
        expect(page.locator("#state")).to_contain_text("There is no such model")
        running.stop()
        expect(page.get_by_role("alert")).to_contain_text("The service cannot be reached.")
        page.goto("about:blank")
        assert not any("sesame" in address for address in asked)
        expect_refusals(page, "401", "404", None)
