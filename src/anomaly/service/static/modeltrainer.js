// Sending points by hand: one from a form, or many from pasted lines.
import { get, request, send } from "./api.js";
import { badge, byId, empty, h, show, table } from "./dom.js";
import { count, number, probability } from "./format.js";
import { modelLinks, suggestModels } from "./models.js";
import { acting, parameters, remember } from "./shell.js";

const LISTED_FAILURES = 5;
const model = byId("model"),
  fields = byId("fields");
let stopped = false;

model.value = parameters.get("model") ?? "";
suggestModels(model);
model.addEventListener("change", () => {
  remember({ model: model.value });
  offerNewestPoint();
});
fields.append(field(), field());
show(byId("verdict"), empty("No verdict yet", "Ingest stores a point and learns from it. Score only changes nothing."));
offerNewestPoint();

const named = (work) => acting(() => model.reportValidity() && work(model.value));
byId("point").addEventListener(
  "submit",
  named((name) => judge("detect", name)),
);
byId("score").addEventListener(
  "click",
  named((name) => judge("detect_only", name)),
);
byId("train").addEventListener(
  "click",
  named(async (name) => (await send("POST", `/force_train/${name}`)).message),
);
byId("add").addEventListener("click", () => fields.appendChild(field()).firstChild.focus());
byId("send").addEventListener("click", named(sendLines));
byId("stop").addEventListener("click", () => (stopped = true));
byId("generate").addEventListener(
  "click",
  () =>
    (byId("lines").value = demoPoints()
      .map((point) => JSON.stringify(point))
      .join("\n")),
);

function field(column = "", value = "") {
  const row = h(
    "div.pair",
    h("input", { type: "text", "aria-label": "Column", placeholder: "column", value: column }),
    h("input", { type: "text", "aria-label": "Value", placeholder: "value", value }),
    h("button.quiet", { type: "button", onclick: () => (row.remove(), byId("add").focus()) }, "Remove"),
  );
  return row;
}

/** Fills a form that is still blank with the model's newest point. */
async function offerNewestPoint() {
  const name = model.value;
  if (!model.validity.valid) return;
  try {
    // A name may well be new, and asking for its data would then be an error.
    const { models } = await get("/api/models", { search: name, limit: 100 });
    if (!models.some((each) => each.name === name)) return;
    const {
      data: [{ timestamp, ...point } = {}],
    } = await get(`/models/dynamic/${name}/data`, { limit: 1 });
    const rows = Object.entries(point).map(([column, value]) =>
      field(column, typeof value === "string" ? value : JSON.stringify(value)),
    );
    if (rows.length && !Object.keys(typedPoint()).length) fields.replaceChildren(...rows);
  } catch {
    // The form works without the offer.
  }
}

function typedPoint() {
  const pairs = [...fields.children].map(({ children: [column, value] }) => [column.value.trim(), value.value.trim()]);
  const typed = (text) =>
    text === "" || text === "null" ? null : /^-?\d*\.?\d+(e[+-]?\d{1,2})?$/i.test(text) ? Number(text) : text;
  return Object.fromEntries(pairs.filter(([column]) => column).map(([column, text]) => [column, typed(text)]));
}

async function judge(route, name) {
  const point = typedPoint();
  if (!Object.keys(point).length) throw new Error("Give at least one column and its value.");
  drawVerdict(name, await send("POST", `/${route}/${name}`, point));
}

function drawVerdict(name, verdict) {
  show(byId("links"), modelLinks(name));
  if (verdict.status === "collecting") {
    const progress = h("progress", {
      max: verdict.min_data_points,
      value: verdict.data_points,
      "aria-label": "Warm-up",
    });
    return show(byId("verdict"), empty("Warming up", verdict.message, progress));
  }
  const versions = Object.entries(verdict.versions).map(([version, { anomaly, score, threshold_info }]) => [
    version,
    anomaly ? badge("red", "flags") : h("span.faint", "passes"),
    score.toFixed(3),
    (-threshold_info.margin).toFixed(3),
  ]);
  show(
    byId("verdict"),
    h(
      "div.body.stack",
      h(`h3.outcome.dot.${verdict.anomaly ? "red" : "green"}`, verdict.anomaly ? "Anomaly" : "Normal"),
      verdict.reasons.map((reason) => h("p", reasonText(reason))),
      h(
        "p.faint",
        `Probability ${probability(verdict.probability)} · ${count(verdict.data_points)} points kept`,
        verdict.alert && " · it opens an incident",
      ),
    ),
    table(["Version", "Verdict", "Score", "Flags from"], versions),
  );
}

function reasonText({ column, value, expected, lower, upper }) {
  if (lower != null) return `${column} is ${number(value)}, where ${number(lower)} to ${number(upper)} was expected`;
  return `${column} is ${value}${expected == null ? "" : ` (usually ${expected})`}`;
}

async function sendLines(name) {
  const lines = [...byId("lines").value.split("\n").entries()].filter(([, line]) => line.trim());
  if (!lines.length) throw new Error("Paste some JSON lines, or generate the demo points.");
  const counts = { scored: 0, flagged: 0, warming: 0, failed: 0 };
  const progress = Object.assign(byId("progress"), { hidden: false, max: lines.length, value: 0 });
  byId("failures").replaceChildren();
  byId("stop").hidden = stopped = false;
  for (const [at, line] of lines) {
    if (stopped) break;
    try {
      const verdict = await (await request("POST", `/detect/${name}`, line)).json();
      counts[verdict.status === "collecting" ? "warming" : "scored"]++;
      if (verdict.anomaly) counts.flagged++;
      drawVerdict(name, verdict);
    } catch (error) {
      if (++counts.failed <= LISTED_FAILURES) byId("failures").append(h("li", `Line ${at + 1}: ${error.message}`));
    }
    progress.value++;
    show(
      byId("counts"),
      Object.entries(counts)
        .map(([what, total]) => `${count(total)} ${what}`)
        .join(" · "),
    );
  }
  byId("stop").hidden = true;
}

/** Ordinary points with two spikes, both after the warm-up. */
function demoPoints() {
  const near = (middle, spread) => Number((middle + spread * (Math.random() + Math.random() - 1)).toFixed(3));
  return Array.from({ length: 80 }, (_, at) => ({
    temp: near(at === 62 ? 110 : 70, 2),
    load: near(0.5, 0.1),
    vib: near(at === 74 ? 4 : 0.8, 0.1),
  }));
}
