// Draws the patient's chart with Plotly, in place of the SVG that the page came with. Print keeps the SVG.

const CONFIG = { displayModeBar: false, showSendToCloud: false, responsive: true };

const NARROW_PX = 600;

/** The labels are spaced for a wide chart. A narrow one keeps every third, counting from the newest. */
function thinned(trace) {
  if (!Array.isArray(trace.text)) return trace;
  let left = trace.text.filter(Boolean).length;
  return { ...trace, text: trace.text.map((label) => (label && --left % 3 === 0 ? label : "")) };
}

function draw(region) {
  const plot = document.createElement("div");
  plot.setAttribute("role", "img");
  plot.setAttribute("aria-label", region.querySelector("svg").getAttribute("aria-label"));
  region.prepend(plot);
  const { data, layout } = JSON.parse(region.dataset.figure);
  Plotly.newPlot(plot, region.clientWidth < NARROW_PX ? data.map(thinned) : data, layout, CONFIG);
  region.addEventListener("leaving", () => Plotly.purge(plot));
}

draw(document.getElementById("chart"));
document.addEventListener("arrived", (event) => event.target.id === "chart" && draw(event.target));
