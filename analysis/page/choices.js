// The controls that choose the figure.

let view = data.chart?.opening;
let hasOwnLayout = false; // Whether the reader has chosen x, the colours or the panels.

function choicesOfX(metric) {
  const others = data.chart.metrics.filter((other) => other !== metric && !other.isFamily && !settingNamed(other.name));
  return [
    ...metric.costs.map((cost) => [cost, data.chart.costs[cost]]),
    ...data.chart.settings.map((setting) => [setting.name, setting.words]),
    [BY_CELL, "a row for each cell"],
    ...others.map((other) => [other.name, other.phrase]),
  ];
}

function countPanels(settings) {
  return new Sorter({ ...view, panels: settings }).panelTitles().length;
}

function panelChoice({ name, words }) {
  const box = Object.assign(element("input"), { type: "checkbox", value: name, checked: view.panels.includes(name) });
  box.disabled = name === view.x || (!box.checked && countPanels([...view.panels, name]) > data.chart.mostPanels);
  box.addEventListener("change", () => {
    const others = view.panels.filter((other) => other !== name);
    changeLayout({ panels: box.checked ? [...others, name] : others });
    byId("choose-panels").querySelector(`[value="${name}"]`).focus();
  });
  const label = element("label", "", ` ${words}`);
  label.prepend(box);
  return label;
}

function commandFor({ metric, difference, x, colour, panels }) {
  const quoted = (word) => (/^[\w,.-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  const name = (difference ? "difference-" : "") + metric;
  const words = [name, "--x", x, "--colour", colour ?? "none", "--panels", panels.join(",") || "none"];
  return `decodelab plot . ${words.map(quoted).join(" ")}`;
}

function showView() {
  const metric = metricNamed(view.metric);
  const colours = data.chart.settings.filter((setting) => setting.name !== view.x);
  fillSelect(byId("choose-x"), choicesOfX(metric), view.x);
  fillSelect(byId("choose-colour"), [["", "none"], ...colours.map((s) => [s.name, s.words])], view.colour ?? "");
  byId("choose-panels").replaceChildren("Panels", ...data.chart.settings.map(panelChoice));
  for (const control of [byId("choose-panels"), byId("choose-colour").parentElement]) {
    control.hidden = !data.chart.settings.length;
  }
  byId("choose-difference").checked = view.difference;
  byId("choose-difference").parentElement.hidden = !metric.differences.length;
  byId("meaning").textContent = metric.meaning;
  byId("command").textContent = commandFor(view);
  drawChart(makeChart(view));
}

function changeLayout(changes) {
  hasOwnLayout = true;
  view = { ...view, ...changes };
  if (view.colour === view.x) view.colour = null;
  view.panels = view.panels.filter((setting) => setting !== view.x);
  showView();
}

function changeMetric(name) {
  const metric = metricNamed(name);
  const keepsLayout = hasOwnLayout && choicesOfX(metric).some(([x]) => x === view.x);
  const difference = view.difference && metric.differences.length > 0;
  view = { ...(keepsLayout ? view : metric.usual), metric: name, difference };
  showView();
}

if (data.chart) {
  plotlyLoaded.then(() => {
    fillSelect(byId("choose-metric"), data.chart.metrics.map((m) => [m.name, m.phrase]), view.metric);
    const onChange = (id, act) => byId(id).addEventListener("change", (event) => act(event.target));
    onChange("choose-metric", (select) => changeMetric(select.value));
    onChange("choose-x", (select) => changeLayout({ x: select.value }));
    onChange("choose-colour", (select) => changeLayout({ colour: select.value || null }));
    onChange("choose-difference", (box) => {
      view = { ...view, difference: box.checked };
      showView();
    });
    byId("choices").open = getComputedStyle(byId("overview")).flexDirection === "row";
    showView();
    whenWidthChanges(byId("figure"), () => drawChart(makeChart(view)));
  });
}
