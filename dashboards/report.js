const PAPER_HEIGHT = 200;
const MOST_SVG_ROWS = 3000;

async function draw(figure, index) {
  const { datasets, views } = JSON.parse(figure.querySelector("script").textContent);
  const chart = figure.querySelector(".chart");
  const spec = { ...views[index], datasets, width: "container", autosize: { type: "fit-x", contains: "padding" } };
  if (chart.clientWidth > 600) {
    if (spec.height === PAPER_HEIGHT) spec.height = 380;
  } else {
    if (spec.height === PAPER_HEIGHT) spec.height = 260;
    spec.config = { ...spec.config, legend: { ...spec.config.legend, layout: { bottom: { direction: "vertical" } } } };
    spec.config.axisY = { labelLimit: 120 };
  }
  figure.querySelectorAll(".switch button").forEach((button, n) => button.setAttribute("aria-pressed", n === index));
  const crowded = Object.values(datasets).some((rows) => rows.length > MOST_SVG_ROWS);
  figure.drawn?.finalize();
  figure.drawn = await vegaEmbed(chart, spec, { renderer: crowded ? "canvas" : "svg", actions: false });
}

for (const figure of document.querySelectorAll("figure")) {
  figure.querySelectorAll(".switch button").forEach((button, index) => (button.onclick = () => draw(figure, index)));
  draw(figure, 0);
}

for (const heading of document.querySelectorAll(".sortable th")) {
  heading.onclick = () => {
    const table = heading.closest("table");
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    table.querySelectorAll("th").forEach((other) => (other.ariaSort = null));
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const order = (one, other) => {
      const [a, b] = [one, other].map((row) => row.cells[heading.cellIndex]);
      if (!("key" in a.dataset)) return sign * a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
      return isNaN(a.dataset.key) - isNaN(b.dataset.key) || sign * (a.dataset.key - b.dataset.key);
    };
    table.tBodies[0].append(...[...table.tBodies[0].rows].sort(order));
  };
}
