// What every page has: the bar, live refreshing, and how errors and outcomes are told.
import { address, forgetToken, token } from "./api.js";
import { byId, h, show } from "./dom.js";
import { moment } from "./format.js";

export const parameters = new URLSearchParams(location.search);

const PAGES = [
  ["/", "Overview"],
  ["/modelmanager.html", "Models"],
  ["/anomalies.html", "Anomalies", true],
  ["/visualize.html", "Visualize", true],
  ["/modeltrainer.html", "Feed", true],
  ["/report.html", "File"],
];
const nav = h("nav", { "aria-label": "Pages" });
const connection = h("span.faint", { role: "status" });
const signOut = h(
  "button.quiet",
  { hidden: !token(), onclick: () => (forgetToken(), location.reload()) },
  "Forget token",
);
const banner = h("p.notice.red", { role: "alert", hidden: true });
const toasts = h("div.toasts", { role: "status" });

document.body.prepend(
  h("a.skip", { href: "#main" }, "Skip to content"),
  h(
    "header.bar",
    h(
      "div",
      h("a.brand", { href: "/" }, h("img", { src: "/dashboard/icon.svg", alt: "", width: 22, height: 22 }), "anomaly"),
      nav,
      h("div.row", signOut, connection),
    ),
  ),
);
document.body.append(toasts);
byId("main").prepend(banner);
remember({});

/** Keeps the page's state in its address, so that it can be reloaded and shared. */
export function remember(changes) {
  for (const [name, value] of Object.entries(changes)) {
    if (value == null || value === "") parameters.delete(name);
    else parameters.set(name, value);
  }
  history.replaceState(null, "", address(location.pathname, Object.fromEntries(parameters)));
  show(
    nav,
    PAGES.map(([path, name, ofModel]) =>
      h(
        "a",
        {
          href: address(path, { model: ofModel ? parameters.get("model") : null }),
          "aria-current": path === location.pathname && "page",
        },
        name,
      ),
    ),
  );
}

/**
 * Calls `load` now, and again `seconds` after each answer while the tab is seen and `wanted()`; `draw` gets each
 * result. Returns a function that refreshes at once, and drops any answer that is still on its way.
 */
export function live(load, draw, seconds, wanted = () => true) {
  let turn = 0,
    timer,
    lastGood;
  async function refresh() {
    const mine = ++turn;
    clearTimeout(timer);
    try {
      const result = await load();
      if (mine !== turn) return;
      await draw(result);
      lastGood = Date.now() / 1000;
      showHealth(null, wanted());
    } catch (error) {
      if (mine !== turn) return;
      showHealth(`${error.message}${lastGood ? ` What is shown is from ${moment(lastGood)}.` : ""} Trying again…`);
    }
    if (mine === turn) timer = setTimeout(tick, seconds * 1000);
  }
  function tick() {
    if (!document.hidden && (wanted() || !banner.hidden)) refresh();
    else timer = setTimeout(tick, 500);
  }
  queueMicrotask(refresh);
  return refresh;
}

function showHealth(problem, running) {
  banner.hidden = !problem;
  signOut.hidden = !token();
  show(banner, problem);
  document.body.classList.toggle("stale", Boolean(problem));
  const [tone, text] = problem ? ["red", "Not updating"] : running ? ["green", "Live"] : ["grey", "Paused"];
  show(connection, h(`span.dot.${tone}`, text));
}

export function toast(text, tone = "green") {
  const note = h(`p.notice.${tone}`, text);
  (document.querySelector("dialog[open] .toasts") ?? toasts).append(note);
  setTimeout(() => note.remove(), tone === "red" ? 10000 : 4000);
}

/** A handler that does `work` once at a time, and tells the text that it returns or the error that it throws. */
export function acting(work) {
  return async (event) => {
    event.preventDefault();
    const control = event.submitter ?? event.currentTarget;
    if (control.ariaBusy) return;
    control.ariaBusy = "true";
    try {
      const outcome = await work();
      if (outcome) toast(outcome);
    } catch (error) {
      toast(error.message, "red");
    } finally {
      control.ariaBusy = null;
    }
  };
}

export function confirmed(question, consequence, verb) {
  const dialog = h(
    "dialog",
    { "aria-label": question },
    h(
      "form.stack",
      { method: "dialog" },
      h("h2", question),
      h("p", consequence),
      h("div.row.end", h("button", "Cancel"), h("button.danger", { value: "yes" }, verb)),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    }),
  );
}
