import { h, show } from "./dom.js";
import { count } from "./format.js";

/** The place in a long list, and the buttons that move it. */
export class Pager {
  offset = 0;

  constructor(element, limit, onTurn) {
    Object.assign(this, { element, limit, onTurn });
  }

  get query() {
    return { limit: this.limit, offset: this.offset };
  }

  draw(total) {
    if (this.offset && this.offset >= total) this.turnTo(Math.max(Math.ceil(total / this.limit) - 1, 0) * this.limit);
    const last = Math.min(this.offset + this.limit, total);
    const button = (text, step, disabled) =>
      h("button.quiet", { disabled, "data-key": text, onclick: () => this.turnTo(this.offset + step) }, text);
    show(
      this.element,
      total > this.limit && [
        h("span", `${count(this.offset + 1)}–${count(last)} of ${count(total)}`),
        button("Previous", -this.limit, !this.offset),
        button("Next", this.limit, last === total),
      ],
    );
  }

  turnTo(offset) {
    this.offset = Math.max(offset, 0);
    this.onTurn();
  }
}
