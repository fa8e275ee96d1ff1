// Draws each figure in the page's colours, in one column on a narrow screen.
const dark = matchMedia("screen and (prefers-color-scheme: dark)");
const narrow = matchMedia("(max-width: 720px)");

function withDates(_, part) {
  if (part?.milliseconds === undefined) return part;
  const bytes = Uint8Array.from(atob(part.milliseconds), (letter) => letter.charCodeAt(0));
  return Array.from(new BigInt64Array(bytes.buffer), (time) => new Date(Number(time)).toISOString().slice(0, -1));
}

function draw() {
  for (const chart of document.querySelectorAll(".chart")) {
    const { data, layout } = JSON.parse(chart.nextElementSibling.textContent, withDates);
    const colours = getComputedStyle(chart);
    layout.paper_bgcolor = colours.backgroundColor;
    layout.font = { color: colours.color };
    if (narrow.matches) {
      layout.dragmode = false; // so that a finger scrolls the page
      for (const [path, setting] of Object.entries(layout.meta.narrow)) {
        const [first, second] = path.split(".");
        if (second) layout[first][second] = setting;
        else layout[first] = setting;
      }
    }
    chart.style.height = `${layout.height}px`;
    Plotly.newPlot(chart, data, layout, {
      responsive: true,
      displaylogo: false,
      showSendToCloud: false,
      displayModeBar: narrow.matches ? false : "hover",
    });
  }
}

draw();
dark.addEventListener("change", draw);
narrow.addEventListener("change", draw);
