for (const figure of document.querySelectorAll("figure")) {
  const spec = JSON.parse(figure.querySelector("script").textContent);
  const chart = figure.querySelector(".chart");
  const taller = spec.height === 260 && chart.clientWidth > 600 ? 1.45 : 1;
  const fitted = { ...spec, width: "container", height: spec.height * taller, autosize: { type: "fit-x", contains: "padding" } };
  vegaEmbed(chart, fitted, { renderer: "svg", actions: false });
}
