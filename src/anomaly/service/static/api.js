// Calls to the service. The token travels only in a header, and is asked for when the service refuses a call.
import { h } from "./dom.js";

const TOKEN = "anomaly-token";
let asking = null;

export const token = () => sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN);

export function forgetToken() {
  sessionStorage.removeItem(TOKEN);
  localStorage.removeItem(TOKEN);
}

export function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/** The response, or an error with the service's own message and its `status`. */
export async function request(method, path, body) {
  for (;;) {
    const sent = token();
    const headers = sent ? { Authorization: `Bearer ${sent}` } : {};
    const response = await fetch(path, { method, headers, body, cache: "no-store" }).catch(() => {
      throw new Error("The service cannot be reached.");
    });
    if (response.ok) return response;
    const { message = `The service answered ${response.status}.`, detail = "" } = await response
      .json()
      .catch(() => ({}));
    const mayOnlyIngest = response.status === 403 && sent && message.includes("token");
    if (response.status !== 401 && !mayOnlyIngest) {
      throw Object.assign(new Error(`${message} ${detail}`.trim()), { status: response.status });
    }
    if (token() === sent)
      await (asking ??= askForToken(mayOnlyIngest ? message : sent && "That token was not accepted."));
  }
}

export const get = async (path, query) => (await request("GET", address(path, query))).json();

export const send = async (method, path, content) => (await request(method, path, JSON.stringify(content))).json();

function askForToken(problem) {
  const field = h("input", {
    type: "password",
    required: true,
    pattern: "[ -~]+",
    "aria-label": "Token",
    placeholder: "Token",
    autocomplete: "off",
  });
  const remember = h("input", { type: "checkbox" });
  const dialog = h(
    "dialog",
    { "aria-label": "Token needed", closedby: "none" },
    h(
      "form.stack",
      { method: "dialog" },
      h("h2", "This service needs a token"),
      h("p.faint", "Enter the value of ANOMALY_TOKEN. It is kept in this tab, and sent only to this service."),
      problem && h("p.notice.red", { role: "alert" }, problem),
      field,
      h("label.check", remember, "Remember it on this device"),
      h("div.row.end", h("button.primary", "Continue")),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      if (!field.validity.valid) return dialog.showModal();
      forgetToken();
      (remember.checked ? localStorage : sessionStorage).setItem(TOKEN, field.value.trim());
      dialog.remove();
      asking = null;
      resolve();
    });
  });
}
