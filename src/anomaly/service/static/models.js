// How models are shown and chosen on any page.
import { address, get } from "./api.js";
import { badge, empty, h, onTyping, show } from "./dom.js";
import { count } from "./format.js";

/** Each leads to the models that share it. */
export function labels(given) {
  const texts = Object.entries(given).map(([key, value]) => `${key}=${value}`);
  return h(
    "span.labels",
    texts.map((search) => h("a.label", { href: address("/modelmanager.html", { search }) }, search)),
  );
}

export function stateBadge(model) {
  if (model.state === "damaged") return badge("red", "damaged");
  if (model.open_incident)
    return model.open_incident === "silence" ? badge("amber", "silent") : badge("red", "incident");
  if (model.state === "trained") return badge("green", "trained");
  return badge("grey", `warming ${count(model.data_points)}/${count(model.min_data_points)}`);
}

export const noModels = () =>
  empty(
    "No models yet",
    "A model appears with its first point, and starts to judge after a short warm-up.",
    h("pre", `curl -d '{"temp": 71.2}' ${location.origin}/detect/pump`),
    h("a", { href: "/modeltrainer.html" }, "Or feed one from here"),
  );

export const noMatch = () => empty("Nothing matches", "Search for a part of a name, or for a label such as job=api.");

export const modelLinks = (model) => [
  h("a", { href: address("/anomalies.html", { model }) }, "Anomalies"),
  h("a", { href: address("/visualize.html", { model }) }, "Visualize"),
];

/** Offers the models that match what has been typed, however many there are in all. */
export function suggestModels(input) {
  const list = h("datalist", { id: "known-models" });
  async function suggest() {
    const { models } = await get("/api/models", { search: input.value.trim(), limit: 20 }).catch(() => ({
      models: [],
    }));
    show(
      list,
      models.map(({ name, labels }) =>
        h(
          "option",
          { value: name },
          Object.entries(labels)
            .map((pair) => pair.join("="))
            .join(" "),
        ),
      ),
    );
  }
  input.setAttribute("list", list.id);
  input.addEventListener("focus", suggest);
  onTyping(input, suggest);
  document.body.append(list);
}
