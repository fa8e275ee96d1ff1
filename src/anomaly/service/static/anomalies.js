// A model's incidents, its stored verdicts over time, and its sensitivity. With ?incident=, it opens on that one.
import { get, send } from "./api.js";
import { Charts } from "./charts.js";
import { badge, byId, cell, empty, h, show } from "./dom.js";
import { count, moment, number, probability } from "./format.js";
import { incidentRow } from "./incidents.js";
import { model, modelPage } from "./model_page.js";
import { Pager } from "./pager.js";
import { Sensitivity } from "./sensitivity.js";
import { acting, parameters } from "./shell.js";

const POINTS_AROUND = 80,
  LISTED_VALUES = 4;
const linkedId = parameters.get("incident");
const refresh = modelPage(load, draw);
const charts = new Charts(byId("charts"), model, refresh, true);
const sensitivity = new Sensitivity(model, (alpha) => Object.assign(charts, { alpha }).redraw(), refresh);
const incidentPager = new Pager(byId("incidents-pager"), 8, refresh);
const flagPager = new Pager(byId("flags-pager"), 15, refresh);
let framed = ["start", "last", "columns"].some((name) => parameters.has(name)),
  linkIsGood = /^\d+$/.test(linkedId);

async function load() {
  const linked = await findLinked();
  if (linked && !framed) frame(linked, await charts.load());
  framed = true;
  const [timeline, incidents, preview] = await Promise.all([
    charts.load(),
    get("/api/incidents", { model, order: "newest", ...incidentPager.query }),
    sensitivity.load(),
  ]);
  return { timeline, linked, incidents, preview };
}

async function findLinked() {
  if (!linkIsGood) return null;
  const { incident } = await get(`/api/incidents/${linkedId}`).catch((error) =>
    error.status === 404 ? {} : Promise.reject(error),
  );
  linkIsGood = incident?.model === model;
  return linkIsGood ? incident : null;
}

/** Turns the charts to an incident's period, and to the columns that it blames. */
function frame({ opened, updated, closed, reasons }, { extent, data_points, columns, series }) {
  if (!extent) return;
  const end = closed ?? Math.max(updated, extent[1]);
  const room = Math.max(end - opened, (POINTS_AROUND * (extent[1] - extent[0])) / data_points, 1);
  const blamed = reasons.flatMap(({ column }) => columns.filter(([, name]) => name === column).map(([place]) => place));
  charts.view = { start: opened - room, end: end + room < extent[1] ? end + room : null };
  if (series.length)
    charts.columns = [...new Set([...blamed, ...series.map(({ place }) => place)])].slice(0, series.length);
}

function draw({ timeline, linked, incidents, preview }) {
  const row = (incident) => incidentRow(incident, refresh, { ofModel: true });
  const featured = linked ?? incidents.incidents.find(({ state }) => state === "open");
  const missing =
    linkedId &&
    !linked &&
    h(
      "li",
      empty("The linked incident is not here", "Old incidents are dropped, and so are those of a model that is reset."),
    );
  byId("featured-section").hidden = !featured && !missing;
  show(byId("featured"), missing, featured && row(featured));
  show(
    byId("incidents"),
    incidents.total ? incidents.incidents.map(row) : h("li", empty("No incidents", "A flagged point opens one.")),
  );
  incidentPager.draw(incidents.total);
  sensitivity.draw(preview);
  drawExcluded(timeline.excluded);
  drawFlags(timeline);
  return charts.draw(timeline);
}

function drawExcluded(periods) {
  async function include(period) {
    const path = `/api/dynamic/${model}/settings`,
      { settings } = await get(path);
    await send("PUT", path, { excluded: settings.excluded.filter((each) => each.join() !== period.join()) });
    await refresh();
    return "The model learns from that period again.";
  }
  byId("excluded-section").hidden = !periods.length;
  show(
    byId("excluded"),
    periods.map((period) =>
      h(
        "li",
        h("span", period.map(moment).join(" to ")),
        h("button.quiet", { "data-key": period.join(), onclick: acting(() => include(period)) }, "Include again"),
      ),
    ),
  );
}

/** A counter's value here is its rise, where the reason beside it gives its total. */
function valueText({ name, kind }, value) {
  return `${name}${kind === "counter" ? " rose by" : ""}\u00a0${number(value)}`;
}

function drawFlags({ flags, flagged, scored, series }) {
  const numeric = [...series.entries()].filter(([, { kind }]) => kind !== "category").slice(0, LISTED_VALUES);
  const listed = flags.toReversed().slice(flagPager.offset, flagPager.offset + flagPager.limit);
  show(
    byId("rate"),
    `${count(flagged)} of ${count(scored)} scored in this period`,
    scored > 0 && ` (${number((100 * flagged) / scored, 2)}%)`,
  );
  byId("flags-table").hidden = !flagged;
  show(byId("no-flags"), !flagged && empty("Nothing was flagged in this period"));
  show(
    byId("flags"),
    listed.map((flag) =>
      h(
        "tr",
        h("td.tight", moment(flag.time), flag.alert && [" ", badge("red", "alert")]),
        h(
          "td.wide",
          flag.reasons.map(([, text]) => h("p", text)),
        ),
        h("td.wide.faint", numeric.map(([at, column]) => valueText(column, flag.values[at])).join(", ")),
        cell("Versions", "versions", flag.versions.join(", ")),
        cell("Probability", "number", probability(flag.probability)),
        cell("Score", "number", flag.score.toFixed(3)),
      ),
    ),
  );
  flagPager.draw(flags.length);
}
