// What is wrong now, across all models. With ?incident=, that incident and a fleet's members.
import { get } from "./api.js";
import { byId, empty, h, onTyping, show } from "./dom.js";
import { count, plural } from "./format.js";
import { incidentRow } from "./incidents.js";
import { noMatch, noModels } from "./models.js";
import { Pager } from "./pager.js";
import { live, parameters, remember } from "./shell.js";
import { sparkline } from "./sparkline.js";

const PICTURES = 12;
const linkedId = parameters.get("incident");
const search = byId("search");
const refresh = live(load, draw, 3);
const pagers = {
  open: new Pager(byId("open-pager"), 25, refresh),
  closed: new Pager(byId("closed-pager"), 10, refresh),
  members: new Pager(byId("members-pager"), 25, refresh),
};

search.value = parameters.get("search") ?? "";
onTyping(search, () => {
  remember({ search: search.value });
  for (const pager of Object.values(pagers)) pager.offset = 0;
  refresh();
});

async function load() {
  const term = search.value.trim();
  const list = (name, query) => get("/api/incidents", { search: term, ...pagers[name].query, ...query });
  // A search looks inside fleet incidents, which have no name or labels of their own.
  const [models, all, expected, open, closed, linked] = await Promise.all([
    get("/api/models", { limit: 0 }),
    get("/api/incidents", { state: "open", grouped: true, limit: 0 }),
    get("/api/incidents", { state: "open", grouped: true, mark: "expected", limit: 0 }),
    list("open", { state: "open", grouped: !term }),
    list("closed", { state: "closed", grouped: !term, order: "newest" }),
    linkedId && findLinked(),
  ]);
  const members = linked?.kind === "fleet" ? await list("members", { fleet: linked.id }) : null;
  const pictured = (members ?? open).incidents.filter(({ state }) => state === "open").slice(0, PICTURES);
  const pictures = new Map(await Promise.all(pictured.map(async (each) => [each, await sparkline(each)])));
  return {
    models,
    total: all.total,
    expected: expected.total,
    lists: { open, closed, members },
    linked,
    pictures,
    term,
  };
}

async function findLinked() {
  try {
    return (await get(`/api/incidents/${encodeURIComponent(linkedId)}`)).incident;
  } catch (error) {
    if (error.status !== 404) throw error;
    return null;
  }
}

function draw({ models, total, expected, lists, linked, pictures, term }) {
  drawHeadline(models, total, expected);
  const ifNone = {
    open: models.total
      ? empty("Nothing is open", "No model has an unusual run of points, and none has fallen silent.")
      : noModels(),
    closed: empty("None yet", "An incident closes once its model has been calm for 30 points."),
    members: empty("None left", "Its models, or their incidents, have been removed."),
  };
  for (const [name, list] of Object.entries(lists)) {
    byId(`${name}-section`).hidden = !list || (lists.members ? name !== "members" : name === "closed" && !models.total);
    if (!list) continue;
    const rows = list.incidents.map((each) => incidentRow(each, refresh, { picture: pictures.get(each) }));
    show(byId(name), rows.length ? rows : h("li", term ? noMatch() : ifNone[name]));
    pagers[name].draw(list.total);
  }
  byId("linked-section").hidden = !linkedId;
  show(
    byId("linked"),
    linked
      ? incidentRow(linked, refresh, { linked: true })
      : h(
          "li",
          empty(
            "That incident is not here",
            "Old incidents are dropped, and so are those of a model that is reset or deleted.",
          ),
        ),
  );
}

function drawHeadline(models, total, expected) {
  const headline = total ? plural(total, "open incident") : models.total ? "All quiet" : "Overview";
  byId("headline").className = models.total ? `dot ${total > expected ? "red" : total ? "grey" : "green"}` : "";
  show(byId("headline"), headline);
  const affected = total
    ? `${count(models.troubled)} of ${plural(models.total, "model")} affected`
    : `Watching ${plural(models.total, "model")}`;
  show(byId("subline"), models.total > 0 && affected, expected > 0 && ` · ${count(expected)} marked as expected`);
  document.title = `${total > expected ? `(${total - expected}) ` : ""}Overview · anomaly`;
}
