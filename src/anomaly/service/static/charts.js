// A model's charts together: which period and which columns they show.
import { get } from "./api.js";
import { empty, h, show } from "./dom.js";
import { count, moment, plural } from "./format.js";
import { Plot, dark, loadPlotly } from "./plot.js";
import { parameters, remember } from "./shell.js";

const MOST_COLUMNS = 6,
  FARTHEST = 1e11;
const RECENT = [
  ["5m", 300],
  ["1h", 3600],
  ["6h", 21600],
  ["1d", 86400],
  ["7d", 604800],
  ["All", null],
];

export class Charts {
  plots = new Map();
  controls = h("header");
  chooser = h("div.chooser");
  none = h("div");
  panels = h("div.panels");
  legend = h("div.legend");
  /** The alpha whose line is drawn, where it is not the model's own. */
  alpha = null;

  /** `refresh` must `load` and then `draw`. The view is kept in the page's address. */
  constructor(element, model, refresh, withProbabilities) {
    Object.assign(this, { element, model, refresh, withProbabilities });
    const [start, end, last] = ["start", "end", "last"].map((name) => Number.parseFloat(parameters.get(name)));
    this.view =
      Math.abs(start) < FARTHEST && !(end <= start || end > FARTHEST)
        ? { start, end: end || null }
        : last > 0
          ? { last }
          : {};
    this.columns = parameters
      .get("columns")
      ?.match(/\d{1,5}/g)
      ?.slice(0, MOST_COLUMNS)
      .map(Number);
    element.append(this.controls, this.chooser, this.none, this.panels, this.legend);
    dark.addEventListener("change", () => this.redraw());
  }

  async load() {
    const width = Math.round(Math.min(Math.max(innerWidth, 320), 1240) / 2);
    const query = { ...this.view, columns: this.columns?.join(), width };
    const [timeline] = await Promise.all([get(`/api/models/${this.model}/timeline`, query), loadPlotly()]);
    return timeline;
  }

  async draw(timeline) {
    const text = JSON.stringify([timeline, this.view]);
    const dragging = document.querySelector(".dragcover"); // drawing would end the drag
    if (text === this.drawn || dragging) return;
    Object.assign(this, { timeline, drawn: text });
    await this.redraw();
  }

  async redraw() {
    if (!this.timeline) return;
    const { series, flags, probabilities, excluded, points, scored } = this.timeline;
    const frame = { period: this.period, excluded };
    const wanted = new Map(
      points ? series.map((each, at) => [each.place, (plot) => plot.drawSeries(each, at, flags, frame)]) : [],
    );
    if (this.withProbabilities && scored) {
      wanted.set("probability", (plot) =>
        plot.drawProbabilities(probabilities, flags, this.alpha ?? this.timeline.alpha, frame),
      );
    }
    if ([...wanted.keys()].join() !== [...this.plots.keys()].join()) {
      for (const plot of this.plots.values()) plot.remove();
      this.plots = new Map([...wanted.keys()].map((key) => [key, new Plot((period) => this.zoom(period))]));
      this.panels.append(...[...this.plots.values()].map((plot) => plot.element));
    }
    this.drawControls();
    this.drawChooser();
    this.drawLegend();
    show(this.none, !points && empty("No points in this period", "Zoom out, or choose All."));
    await Promise.all([...wanted].map(([key, draw]) => draw(this.plots.get(key))));
  }

  get period() {
    const {
      view,
      timeline: {
        extent: [first, newest],
      },
    } = this;
    if (view.end != null) return [view.start, view.end];
    const start = Math.min(Math.max(view.start ?? (view.last ? newest - view.last : first), first), newest);
    const room = (newest - start) / 200 || 30;
    return [start - room, newest + room];
  }

  zoom(period) {
    this.look(period ? { start: period[0], end: period[1] } : {});
  }

  look(view) {
    this.view = view;
    remember({
      start: view.start?.toFixed(3),
      end: view.end?.toFixed(3),
      last: view.last,
      columns: this.columns?.join(),
    });
    this.refresh();
  }

  /** Moves each end by a share of the period. A view that reaches the newest point follows it. */
  move(atStart, atEnd) {
    const [start, end] = this.period,
      length = end - start,
      [first, newest] = this.timeline.extent;
    const [from, to] = [start + atStart * length, end + atEnd * length];
    if (from <= first && to >= newest) this.look({});
    else if (to >= newest || (this.view.end == null && atStart > 0))
      this.look({ last: Math.max(Math.round(to - from), 1) });
    else this.zoom([from, to]);
  }

  drawControls() {
    const { view } = this,
      following = view.start == null;
    const button = (text, label, onclick, pressed) =>
      h(
        "button.quiet",
        { "data-key": text, "aria-label": label, title: label, "aria-pressed": pressed, onclick },
        text,
      );
    const until = view.end == null ? "the newest point" : moment(view.end);
    show(
      this.controls,
      h(
        "div.segments",
        { role: "group", "aria-label": "Period" },
        RECENT.map(([text, last]) =>
          button(text, null, () => this.look(last ? { last } : {}), `${following && (view.last ?? null) === last}`),
        ),
      ),
      h(
        "div.segments",
        button("←", "Earlier", () => this.move(-0.5, -0.5)),
        button("−", "Zoom out", () => this.move(-0.5, 0.5)),
        button("+", "Zoom in", () => this.move(0.25, -0.25)),
        button("→", "Later", () => this.move(0.5, 0.5)),
      ),
      h("span.faint", `${moment(this.period[0])} to ${until}`),
    );
  }

  drawChooser() {
    const { columns, series } = this.timeline,
      shown = series.map(({ place }) => place);
    const toggle = (place) => {
      const now = this.timeline.series.map((each) => each.place);
      const next = now.includes(place) ? now.filter((each) => each !== place) : [...now, place].slice(-MOST_COLUMNS);
      this.columns = next.length ? next : now;
      this.look(this.view);
    };
    this.chooser.hidden = columns.length < 2;
    show(
      this.chooser,
      h("span.faint", columns.length > MOST_COLUMNS ? `Columns, ${MOST_COLUMNS} at a time` : "Columns"),
      h(
        "div.segments",
        { role: "group", "aria-label": "Columns" },
        columns.map(([place, name]) =>
          h(
            "button.quiet",
            { "data-key": `column ${place}`, "aria-pressed": `${shown.includes(place)}`, onclick: () => toggle(place) },
            name,
          ),
        ),
      ),
    );
  }

  drawLegend() {
    const { series, points, flags, flagged, excluded } = this.timeline;
    const thinned = series.some(({ times, statistics }) => times.length < statistics.count);
    show(
      this.legend,
      series.some(({ lower }) => lower.some((each) => each != null)) && h("span.key", "Expected from recent values"),
      h(
        "span.key.flag",
        flags.length < flagged
          ? `Flagged: the worst ${count(flags.length)} of ${count(flagged)}, across the period`
          : "Flagged",
      ),
      excluded.length > 0 && h("span.key.excluded", "Excluded from training"),
      h(
        "span",
        plural(points, "point"),
        thinned && ", thinned to their extremes",
        h("span.mouse", " · drag to zoom, double-click for all"),
      ),
    );
  }
}
