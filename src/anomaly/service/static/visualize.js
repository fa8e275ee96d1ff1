// A model's columns over time, with their statistics.
import { Charts } from "./charts.js";
import { byId, cell, h, show } from "./dom.js";
import { count, number } from "./format.js";
import { model, modelPage } from "./model_page.js";

const refresh = modelPage(async () => ({ timeline: await charts.load() }), draw);
const charts = new Charts(byId("charts"), model, refresh, false);

function draw({ timeline }) {
  show(
    byId("statistics"),
    timeline.series.map(({ name, kind, statistics }) =>
      h(
        "tr",
        h("td.wide", h("b", name), kind === "counter" && h("span.faint", " rise per interval")),
        cell("Count", "number", count(statistics.count)),
        ["Mean", "Std", "Min", "Max"].map((measure) =>
          cell(measure, "number", number(statistics[measure.toLowerCase()])),
        ),
      ),
    ),
  );
  return charts.draw(timeline);
}
