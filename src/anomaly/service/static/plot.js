// One chart over time. Plotly reads markup in text, so names stay outside it, and the tip is our own.
import { h, show } from "./dom.js";
import { moment, number, probability } from "./format.js";

export const dark = matchMedia("(prefers-color-scheme: dark)");
const touch = matchMedia("(pointer: coarse)");
const LEAST_SHOWN = 1e-12,
  FLAG_REACH = 7;
let loading;

export const loadPlotly = () =>
  (loading ??= new Promise((resolve, reject) => {
    const onerror = () => ((loading = null), reject(new Error("The charts' script could not be loaded.")));
    document.head.append(h("script", { src: "/dashboard/plotly.js", onload: resolve, onerror }));
  }));

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Plotly has no time zones, so it is given the local clock as text.
function toClock(time) {
  const date = new Date(time * 1000);
  return new Date(date - date.getTimezoneOffset() * 60000).toISOString().slice(0, -1);
}
const fromClock = (text) => new Date(text.replace(" ", "T") + "0000-00-00T00:00".slice(text.length)) / 1000;

const asText = (text) =>
  (text.length > 8 ? `${text.slice(0, 7)}…` : text).replaceAll("&", "&amp;").replaceAll("<", "&lt;");

export class Plot {
  heading = h("h3");
  area = h("div.plot", { role: "img" });
  tip = h("div.tip", { hidden: true });
  element = h("div.panel", this.heading, this.area, this.tip);
  removed = new AbortController();

  /** `onZoom` gets the period that was dragged over, or nothing after a double click. */
  constructor(onZoom) {
    this.onZoom = onZoom;
  }

  drawSeries(series, at, flags, frame) {
    const { name, kind, times, values, lower, upper, categories } = series;
    const text = (value) => (kind === "category" ? (categories[value] ?? "another category") : number(value, 6));
    const flagged = flags.filter((flag) => flag.values[at] != null && flag.reasons.some(([column]) => column === name));
    this.marked = flagged;
    this.describe = (point, flag = flagged.find(({ time }) => time === times[point])) => [
      h("p.faint", moment(flag?.time ?? times[point])),
      h("p", `${name} `, h("b", text(flag ? flag.values[at] : values[point]))),
      flag
        ? verdictLines(flag)
        : lower[point] != null && h("p.faint", `expected ${number(lower[point])} to ${number(upper[point])}`),
    ];
    const axis = kind !== "category" ? {} : categoryAxis(categories, values);
    const line = { ...lineOf(times, values, "accent"), ...(times.length < 60 && { mode: "lines+markers" }) };
    if (kind === "category") line.line.shape = "hv";
    const note = kind === "counter" && "a counter, shown as its rise per interval";
    return this.draw(name, note, [band(series), line, marks(flagged, (flag) => flag.values[at])], axis, [], frame);
  }

  drawProbabilities({ times, values }, flags, alpha, frame) {
    const shown = (value) => Math.max(value, LEAST_SHOWN);
    this.marked = flags;
    this.describe = (point, flag = flags.find(({ time }) => time === times[point])) => [
      h("p.faint", moment(flag?.time ?? times[point])),
      flag ? verdictLines(flag) : h("p", `probability ${probability(values[point])}`),
    ];
    const axis = {
      type: "log",
      range: [0.3, Math.log10(LEAST_SHOWN) - 1],
      tickvals: [1, 1e-4, 1e-8, 1e-12],
      ticktext: ["1", "1e-4", "1e-8", "≤1e-12"],
    };
    const threshold = {
      type: "line",
      xref: "paper",
      x0: 0,
      x1: 1,
      y0: alpha,
      y1: alpha,
      line: { color: colour("red"), width: 1, dash: "dot" },
    };
    const traces = [lineOf(times, values.map(shown), "faint"), marks(flags, (flag) => shown(flag.probability))];
    this.area.classList.add("low");
    return this.draw(
      "Probability",
      `flagged past the dotted line, ${probability(alpha)}`,
      traces,
      axis,
      [threshold],
      frame,
    );
  }

  async draw(name, note, traces, yaxis, shapes, { period, excluded }) {
    show(this.heading, name, note && h("span.faint", note));
    this.area.ariaLabel = `Chart of ${name} from ${moment(period[0])} to ${moment(period[1])}`;
    const axis = { gridcolor: colour("rule"), zeroline: false, automargin: false };
    const layout = {
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      font: { color: colour("faint"), size: 11, family: getComputedStyle(document.body).fontFamily },
      margin: { l: 56, r: 14, t: 6, b: 22 },
      showlegend: false,
      hovermode: "closest",
      hoverdistance: 80,
      dragmode: touch.matches ? false : "zoom", // so that a finger scrolls the page
      xaxis: {
        ...axis,
        type: "date",
        range: period.map(toClock),
        showgrid: false,
        ticks: "outside",
        ticklen: 4,
        tickcolor: colour("edge"),
        tickangle: 0,
        tickformat: tickFormat(period),
        nticks: Math.round(this.area.clientWidth / 110) + 1,
        showspikes: true,
        spikemode: "across",
        spikedash: "solid",
        spikethickness: -1,
        spikecolor: colour("edge"),
      },
      yaxis: { ...axis, fixedrange: true, nticks: 5, separatethousands: true, ...yaxis },
      shapes: [
        ...excluded.filter(([start, end]) => end >= period[0] && start <= period[1]).map((each) => shade(each, period)),
        ...shapes,
      ],
    };
    const first = !this.area.on;
    await Plotly.react(this.area, traces, layout, {
      responsive: true,
      displayModeBar: false,
      doubleClick: false,
      showTips: false,
    });
    if (first) this.listen();
  }

  listen() {
    this.area.on("plotly_relayout", ({ "xaxis.range[0]": start, "xaxis.range[1]": end }) => {
      if (start && end) this.onZoom([fromClock(start), fromClock(end)]);
    });
    this.area.on("plotly_doubleclick", () => this.onZoom());
    // A lifted finger counts as leaving, so there the tip stays until the next touch.
    this.area.on("plotly_unhover", () => (this.tip.hidden ||= !touch.matches));
    this.area.addEventListener("mouseleave", () => (this.tip.hidden ||= !touch.matches));
    addEventListener("touchstart", () => (this.tip.hidden = true), { signal: this.removed.signal });
    const showTip = ({ event, points: [{ pointIndex, bbox }] }) => {
      const width = this.area.clientWidth,
        onLeft = bbox.x0 < width / 2;
      show(this.tip, this.describe(pointIndex, this.flagUnder(event)));
      Object.assign(this.tip.style, {
        left: onLeft ? `${bbox.x1 + 12}px` : "",
        right: onLeft ? "" : `${width - bbox.x0 + 12}px`,
      });
      this.tip.hidden = false;
    };
    this.area.on("plotly_hover", showTip);
    this.area.on("plotly_click", showTip);
  }

  /** Plotly reports the nearest point, which in a dense line is seldom the flag that is being pointed at. */
  flagUnder({ clientX, clientY } = {}) {
    const distances = [...this.area.querySelectorAll(".scatterlayer .trace:last-child .point")].map((mark) => {
      const { x, y, width, height } = mark.getBoundingClientRect();
      return Math.hypot(x + width / 2 - clientX, y + height / 2 - clientY);
    });
    const least = Math.min(...distances);
    return least < FLAG_REACH ? this.marked[distances.indexOf(least)] : undefined;
  }

  remove() {
    this.removed.abort();
    Plotly.purge(this.area);
    this.element.remove();
  }
}

function verdictLines(flag) {
  return [
    flag.reasons.map(([, text]) => h("p.why", text)),
    h("p.faint", `probability ${probability(flag.probability)} · ${flag.versions.join(", ")}`),
  ];
}

function lineOf(times, y, tone) {
  return {
    x: times.map(toClock),
    y,
    mode: "lines",
    hoverinfo: "none",
    line: { color: colour(tone), width: times.length > 1000 ? 0.8 : 1.2 },
    marker: { size: 4 },
  };
}

function marks(flags, height) {
  const marker = { color: colour("red"), size: 7, line: { color: colour("card"), width: flags.length > 50 ? 0 : 1 } };
  return {
    x: flags.map((flag) => toClock(flag.time)),
    y: flags.map(height),
    mode: "markers",
    hoverinfo: "skip",
    marker,
  };
}

/** One closed shape for each unbroken run of the band. */
function band({ times, lower, upper }) {
  const x = [],
    y = [];
  let run = [];
  for (let at = 0; at <= times.length; at++) {
    if (lower[at] != null && upper[at] != null) run.push(at);
    else if (run.length) {
      const back = run.toReversed();
      x.push(...[...run, ...back].map((each) => toClock(times[each])), null);
      y.push(...run.map((each) => upper[each]), ...back.map((each) => lower[each]), null);
      run = [];
    }
  }
  return { x, y, mode: "lines", line: { width: 0 }, fill: "toself", fillcolor: colour("band"), hoverinfo: "skip" };
}

function shade([start, end], period) {
  const least = (period[1] - period[0]) / 800; // a single point must be seen too
  const [x0, x1] = [Math.max(start, period[0]) - least, Math.min(end, period[1]) + least].map(toClock);
  return {
    type: "rect",
    layer: "below",
    yref: "paper",
    y0: 0,
    y1: 1,
    x0,
    x1,
    fillcolor: colour("shade"),
    line: { width: 0 },
  };
}

function categoryAxis(categories, values) {
  const used = [...new Set(values)].filter((value) => value != null).sort((a, b) => a - b);
  const tickvals = used.filter((_, at) => at % Math.ceil(used.length / 6) === 0);
  return {
    tickvals,
    ticktext: tickvals.map((value) => asText(categories[value] ?? "other")),
    range: [used[0] - 0.5, used.at(-1) + 0.5],
  };
}

function tickFormat([start, end]) {
  const formats = [
    [15, "%M:%S.%L"],
    [900, "%H:%M:%S"],
    [86400 * 1.1, "%H:%M"],
    [86400 * 12, "%b %-d %H:%M"],
    [86400 * 360, "%b %-d"],
  ];
  return formats.find(([longest]) => end - start < longest)?.[1] ?? "%b %Y";
}
