// A dropped file's `times` report, in a frame that has no origin and no network.
import { address, request } from "./api.js";
import { byId, h, show } from "./dom.js";
import "./shell.js";

const drop = byId("drop"),
  status = byId("status");
let file,
  download,
  turn = 0;

byId("file").addEventListener("change", ({ target }) => {
  check(target.files[0]);
  target.value = ""; // so that the same file can be chosen again
});
byId("options").addEventListener("submit", (event) => {
  event.preventDefault();
  check(file);
});
for (const kind of ["dragover", "dragleave", "drop"]) {
  addEventListener(kind, (event) => {
    event.preventDefault();
    drop.classList.toggle("over", kind === "dragover");
    if (kind === "drop") check(event.dataTransfer.files[0]);
  });
}

async function check(chosen) {
  if (!chosen) return;
  const mine = ++turn;
  file = chosen;
  drop.classList.add("used");
  byId("again").disabled = false;
  show(byId("file-name"), file.name);
  show(byId("report"));
  show(status, h("p.faint", "Looking for unusual times…"), h("progress", { "aria-label": "Working" }));
  try {
    const options = Object.fromEntries(new FormData(byId("options")));
    const page = await (await request("POST", address("/api/report", { name: file.name, ...options }), file)).text();
    if (mine === turn) showReport(page);
  } catch (error) {
    if (mine !== turn) return;
    show(status, h("p.notice.red", error.message));
    byId("more").open = true;
  }
}

function showReport(page) {
  const frame = h("iframe", {
    src: "/dashboard/frame.html",
    sandbox: "allow-scripts",
    title: `Report on ${file.name}`,
  });
  frame.addEventListener("load", () => frame.contentWindow.postMessage(page, "*"), { once: true });
  show(byId("report"), frame);
  URL.revokeObjectURL(download);
  download = URL.createObjectURL(new Blob([page], { type: "application/octet-stream" }));
  show(status, h("a", { href: download, download: `${file.name}.report.html` }, "Save the report"));
}
