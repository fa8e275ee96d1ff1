// One model's columns, features, versions and schedule, beside the table.
import { address, get, send } from "./api.js";
import { h, table } from "./dom.js";
import { count, number, probability } from "./format.js";
import { labels, modelLinks } from "./models.js";
import { acting } from "./shell.js";

export async function openDrawer(name) {
  const model = await get(`/models/dynamic/${name}/metadata`);
  const { settings } = model;
  const section = (heading, content) => h("section", h("h3", heading), content);
  const columns = Object.entries(model.column_types).map(([column, type]) => [
    column,
    type === "categorical"
      ? `categorical: ${model.categories[column].join(", ")}`
      : (declaredType(settings, column) ?? type),
  ]);
  const versions = Object.entries(model.versions).map(([version, { kind, enabled, decision_margin, pinned }]) => [
    version,
    kind,
    enabled ? `${number(decision_margin, 3)}${pinned ? ", pinned" : ""}` : "disabled",
  ]);
  const drawer = h(
    "dialog.drawer",
    { "aria-label": name, closedby: "any", onclose: () => drawer.remove() },
    h(
      "div.stack",
      h(
        "div.stack",
        h("header", h("h2", name), h("button", { onclick: () => drawer.close() }, "Close")),
        labels(model.labels),
        h(
          "p.faint",
          `${count(model.data_points)} of at most ${count(settings.max_points)} points kept · preset ${settings.preset} · alpha ${probability(settings.alpha)} · created ${model.created.slice(0, 10)}`,
        ),
        h("div.row.links", modelLinks(name), h("a", { href: address("/modeltrainer.html", { model: name }) }, "Feed")),
      ),
      section("Columns", columns.length ? table(["Name", "Type"], columns) : h("p.faint", "None yet.")),
      section(
        "Features",
        model.feature_names.length
          ? h(
              "p.labels",
              model.feature_names.map((each) => h("span.label", each)),
            )
          : h("p.faint", "Known after the first training."),
      ),
      section("Points between trainings", scheduleForm(name, model.schedule)),
      section("Versions", table(["Name", "Kind", "Margin"], versions)),
    ),
    h("aside.toasts", { role: "status" }),
  );
  document.body.append(drawer);
  drawer.showModal();
}

const declaredType = ({ column_types }, column) => (Object.hasOwn(column_types, column) ? column_types[column] : null);

function scheduleForm(name, schedule) {
  const [filling, full] = [schedule.below_max, schedule.at_max].map((value) =>
    h("input", { type: "number", min: 1, required: true, value }),
  );
  async function save() {
    const changes = {
      below_max_retrain_frequency: filling.valueAsNumber,
      at_max_retrain_frequency: full.valueAsNumber,
    };
    return (await send("PUT", `/api/dynamic/${name}/schedule`, changes)).message;
  }
  return h(
    "form.fields",
    { onsubmit: acting(save) },
    h("label", "While the ring fills", filling),
    h("label", "Once it is full", full),
    h("button", "Save schedule"),
  );
}
