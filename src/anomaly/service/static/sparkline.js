import { get } from "./api.js";
import { h } from "./dom.js";

const POINTS = 90,
  WIDTH = 150,
  HEIGHT = 38;

/** The newest values of the column that an incident blames, shaded from when it opened. Null if there are none. */
export async function sparkline({ model, reasons, opened }) {
  const column = reasons[0]?.column;
  if (column === undefined) return null;
  const { data } = await get(`/models/dynamic/${model}/data`, { limit: POINTS }).catch(() => ({ data: [] }));
  const stored = data.filter((point) => typeof point[column] === "number");
  const rises = stored.slice(1).map((point, at) => point[column] - stored[at][column]);
  // A counter's totals are a ramp, in which a change of rate hardly shows.
  const counts = rises.every((rise) => rise >= 0) && rises.filter(Boolean).length > rises.length / 2;
  const points = counts ? stored.slice(1) : stored;
  const values = counts ? rises : stored.map((point) => point[column]);
  const lowest = Math.min(...values),
    range = Math.max(...values) - lowest || 1;
  if (values.length < 2 || !Number.isFinite(range)) return null;
  const x = (at) => (at / (values.length - 1)) * WIDTH;
  const first = points.findIndex((point) => point.timestamp >= Math.floor(opened));
  const from = x(Math.max(first - 1, 0));
  return h(
    "svg.spark",
    {
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `Recent ${counts ? "rises" : "values"} of ${column}`,
    },
    first >= 0 && h("rect", { x: from, width: WIDTH - from, height: HEIGHT }),
    h("polyline", {
      "vector-effect": "non-scaling-stroke",
      points: values.map((value, at) => `${x(at)},${HEIGHT - 3 - ((value - lowest) / range) * (HEIGHT - 6)}`).join(" "),
    }),
  );
}
