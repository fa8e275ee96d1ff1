// The slider that previews another alpha, and applies it.
import { get, send } from "./api.js";
import { byId, h, show } from "./dom.js";
import { plural, probability } from "./format.js";
import { acting } from "./shell.js";

const FRESH_MS = 15000;

export class Sensitivity {
  slider = byId("alpha");
  /** The alpha that is being tried; null while the slider rests on the model's own. */
  tried = null;
  loaded = 0;

  constructor(model, onTry, refresh) {
    this.model = model;
    this.slider.addEventListener("input", () => {
      this.tried = this.preview.outcomes[this.slider.valueAsNumber].alpha;
      this.draw(this.preview);
      onTry(this.tried);
    });
    byId("apply").addEventListener(
      "click",
      acting(async () => {
        const alpha = this.tried;
        await send("PUT", `/api/dynamic/${model}/settings`, { alpha });
        Object.assign(this, { tried: null, loaded: 0 });
        onTry(null);
        await refresh();
        return `Alpha is now ${probability(alpha)}, for the points to come.`;
      }),
    );
  }

  async load() {
    if (Date.now() - this.loaded > FRESH_MS || !this.fetched.scored) {
      this.fetched = await get(`/api/models/${this.model}/alphas`);
      this.loaded = Date.now();
    }
    return this.fetched;
  }

  draw(preview) {
    const { alpha, outcomes, scored, exact } = (this.preview = preview);
    const own = outcomes.find((each) => each.alpha === alpha);
    const shown = outcomes.find((each) => each.alpha === this.tried) ?? own;
    const raised = ({ alerts, flags }) => `${plural(alerts, "alert")} from ${plural(flags, "flag")}`;
    byId("sensitivity").hidden = !scored;
    Object.assign(this.slider, {
      max: outcomes.length - 1,
      value: outcomes.indexOf(shown),
      ariaValueText: probability(shown.alpha),
    });
    byId("apply").disabled = shown === own;
    show(byId("alpha-now"), `alpha is ${probability(alpha)}`);
    show(byId("alpha-value"), probability(shown.alpha));
    show(byId("alpha-outcome"), h("b", raised(shown)), shown !== own && `, against ${raised(own)} now`);
    show(
      byId("alpha-note"),
      `Estimated over the ${plural(scored, "stored verdict")}.`,
      !exact && " This model's pinned margins or filters also decide, and are left out here.",
    );
  }
}
