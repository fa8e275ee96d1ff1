// What the two pages about one model share: choosing it, and its missing, empty and warming states.
import { address, get } from "./api.js";
import { byId, empty, h, onTyping, show } from "./dom.js";
import { ago, count, plural } from "./format.js";
import { labels, noMatch, noModels, stateBadge, suggestModels } from "./models.js";
import { Pager } from "./pager.js";
import { live, parameters } from "./shell.js";

export const model = parameters.get("model");

const heading = h("h1"),
  subline = h("div.row");
const picker = h("input", { type: "search", autocomplete: "off", spellcheck: "false" });
const goTo = (name) => address(location.pathname, { model: name });

/** With a model in the address, keeps calling `load` and `draw`, which deal in `{ timeline, … }`. Else offers models. */
export function modelPage(load, draw) {
  byId("title").append(h("div", heading, subline), picker);
  picker.placeholder = picker.ariaLabel = model ? "Go to another model" : "Search models and labels";
  if (!model) return offerModels();
  document.title = `${model} · ${document.title}`;
  show(heading, model);
  show(byId("state"), h("section.card", empty("Loading…", null, h("progress", { "aria-label": "Loading" }))));
  suggestModels(picker);
  picker.addEventListener("change", () => picker.value.trim() && location.assign(goTo(picker.value.trim())));
  const orMissing = () =>
    /^\w+$/.test(model) ? load().catch((error) => (error.status === 404 ? null : Promise.reject(error))) : null;
  return live(orMissing, (loaded) => drawState(loaded?.timeline) && draw(loaded), 2);
}

/** True if there are points to draw. */
function drawState(timeline) {
  byId("content").hidden = !timeline?.extent;
  if (!timeline) {
    const others = h("a", { href: location.pathname }, "Choose another");
    show(subline);
    show(
      byId("state"),
      h(
        "section.card",
        empty("There is no such model", "It may have been deleted, or not have had its first point yet.", others),
      ),
    );
    return false;
  }
  const { ready, extent, data_points: kept, min_data_points: needed } = timeline;
  show(
    subline,
    labels(timeline.labels),
    h("span.faint", plural(kept, "point"), extent && ` · newest ${ago(extent[1])}`),
  );
  show(
    byId("state"),
    !ready &&
      h(
        "section.card",
        empty(
          kept ? "Warming up" : "No points yet",
          `It has ${count(kept)} of the ${count(needed)} points that it needs before it judges any.`,
          h("progress", { max: needed, value: kept, "aria-label": "Warm-up" }),
          h("a", { href: address("/modeltrainer.html", { model }) }, "Feed it"),
        ),
      ),
  );
  return Boolean(extent);
}

function offerModels() {
  const list = h("ul.plain"),
    none = h("div"),
    pages = h("div.pager");
  const refresh = live(
    () => get("/api/models", { search: picker.value.trim(), order: "trouble", ...pager.query }),
    draw,
    5,
  );
  const pager = new Pager(pages, 25, refresh);
  function draw({ models, total }) {
    show(
      list,
      models.map((each) =>
        h(
          "li",
          h("a.name", { href: goTo(each.name), "data-key": each.name }, each.name),
          labels(each.labels),
          stateBadge(each),
        ),
      ),
    );
    show(none, !total && (picker.value ? noMatch() : noModels()));
    pager.draw(total);
  }
  show(heading, document.title.split(" · ")[0]);
  show(subline, h("span.faint", "Those with an open incident come first."));
  show(byId("state"), h("section.card", h("header", h("h2", "Choose a model"), pages), list, none));
  onTyping(picker, () => pager.turnTo(0));
  return refresh;
}
