// Draws a chart with Plotly. The panels reflow to the width that there is.

const MOST_NAMED_LINES = 12; // Beyond this only colours are named, and the lines are faint.
const MOST_LABELLED_ROWS = 60;
const MOST_MARKED_POINTS = 7;
const NARROWEST_PANEL = 120;
const CHARACTER_WIDTH = 6.4;
const TITLE_HEIGHT = 17;
const SYMBOLS = ["circle", "square", "triangle-up", "diamond", "triangle-down", "cross", "x"];
// The lengths of dashes and gaps, in pixels.
const DASHES = ["1px,0px", "6px,3px", "7px,2px,2px,2px", "7px,2px,2px,2px,2px,2px"];
const DOTS = "2px,3px";

const nameOf = (line) => [line.colour, line.variant].filter(Boolean).join(", ");
const cycled = (items, index) => items[index % items.length];

function isDense(chart) {
  const names = (lines) => unique(lines.map(nameOf)).length;
  const hasFewVariants = (colour) => names(chart.lines.filter((line) => line.colour === colour)) <= DASHES.length;
  return names(chart.lines) > MOST_NAMED_LINES || (chart.colours.length > 1 && !chart.colours.every(hasFewVariants));
}

// A lone point among curves, such as greedy decoding's, is a level to compare them with.
function isLevel(line, chart) {
  const isLone = line.points.length === 1 && !line.points[0].xInterval && !chart.rows.length;
  return line.isLevel || (isLone && chart.lines.some((other) => other.points.length > 1));
}

// By the name of a line; in a dense chart, by its colour.
function chooseLooks(chart, dense) {
  const looks = new Map();
  const variants = new Map();
  for (const line of chart.lines) {
    getOrAdd(looks, dense ? line.colour : nameOf(line), () => {
      const variant = variants.get(line.colour) ?? 0;
      variants.set(line.colour, variant + 1);
      const index = chart.colours.indexOf(line.colour);
      return {
        colour: cycled(data.colours, chart.colours.length === 1 ? variant : index),
        symbol: cycled(SYMBOLS, index) + (variant % 2 ? "-open" : ""),
        dash: !dense && variant === 0 && isLevel(line, chart) ? DOTS : cycled(DASHES, variant),
      };
    });
  }
  return looks;
}

function showLegend(looks, chart) {
  const rowsSayIt = [...looks.keys()].every((name) => chart.rows.some((row) => row.includes(name)));
  const items = [...looks].map(([name, look]) => {
    const sample = document.createElementNS("http://www.w3.org/2000/svg", "svg");
    sample.innerHTML = '<line x2="26" y1="3" y2="3" stroke-width="3"/>';
    Object.assign(sample.style, { stroke: look.colour, strokeDasharray: look.dash });
    const item = element("li", "", name || "others");
    item.prepend(sample);
    return item;
  });
  byId("legend").replaceChildren(...(![...looks.keys()].some(Boolean) || rowsSayIt ? [] : items));
}

function hoverText({ y }) {
  const show = (number) => Number(number.toPrecision(3));
  const ends = y.low < y.high ? ` [${show(y.low)}, ${show(y.high)}]` : "";
  const cell = describe(y.cell, data.chart.settings.map((setting) => setting.name)) || y.cell.strategy;
  return `${plainText(cell)}${y.k ? `, K = ${y.k}` : ""}<br>${show(y.mean)}${ends}, n = ${y.n}`;
}

function errorBars(intervals, colour) {
  return {
    array: intervals.map(({ mean, high }) => (high ?? mean) - mean),
    arrayminus: intervals.map(({ mean, low }) => mean - (low ?? mean)),
    color: colour,
    thickness: 1.3,
    width: 0,
  };
}

function band(xs, intervals, colour) {
  const highs = intervals.map((y) => y.high ?? y.mean);
  const lows = intervals.map((y) => y.low ?? y.mean);
  return {
    x: [...xs, ...[...xs].reverse()],
    y: [...highs, ...lows.reverse()],
    mode: "none",
    fill: "toself",
    fillcolor: `${colour}24`,
    hoverinfo: "skip",
  };
}

function marks(line, look) {
  return {
    x: line.points.map((point) => point.x),
    y: line.points.map((point) => point.y.mean),
    hovertext: line.points.map(hoverText),
    hoverinfo: "text",
    mode: "lines+markers",
    line: { color: look.colour, dash: look.dash, width: 1.7 },
    marker: { color: look.colour, symbol: look.symbol, size: 6, maxdisplayed: line.points.length > MOST_MARKED_POINTS ? MOST_MARKED_POINTS : 0 },
  };
}

// `across` is the range of x.
function tracesOfLine(line, look, chart, across) {
  const trace = marks(line, look);
  const ys = line.points.map((point) => point.y);
  const level = { ...trace, x: across, y: [ys[0].mean, ys[0].mean], hovertext: trace.hovertext[0], mode: "lines" };
  if (line.isLevel) return [band(across, [ys[0], ys[0]], look.colour), level];
  if (line.points[0].xInterval) {
    const faint = `${look.colour}55`;
    const xs = line.points.map((point) => point.xInterval);
    return [{ ...trace, error_x: errorBars(xs, faint), error_y: errorBars(ys, faint) }];
  }
  if (ys.length > 1) return [band(trace.x, ys, look.colour), trace];
  const point = { ...trace, error_y: errorBars(ys, look.colour) };
  return isLevel(line, chart) ? [{ ...level, line: { ...trace.line, dash: DOTS } }, point] : [point];
}

// A null between lines lets one trace draw all of a colour.
function faintTraces(lines, looks, across) {
  return [...looks].map(([colour, look]) => {
    const own = lines.filter((line) => line.colour === colour);
    const spread = (line) => (line.isLevel ? across.map((x) => ({ ...line.points[0], x })) : line.points);
    const points = own.flatMap((line) => [...spread(line), null]);
    return {
      x: points.map((point) => point?.x ?? null),
      y: points.map((point) => point?.y.mean ?? null),
      hovertext: points.map((point) => (point ? hoverText(point) : "")),
      hoverinfo: "text",
      mode: "lines+markers",
      opacity: 0.6,
      line: { color: look.colour, width: 0.8 },
      marker: { color: look.colour, size: 3 },
    };
  });
}

function rowTraces(lines, looks) {
  const rows = lines.flatMap((line) => line.points.map((point) => point.x));
  const sharesRows = unique(rows).length < rows.length;
  return lines.map((line, number) => {
    const look = looks.get(line.colour);
    const trace = marks(line, look);
    const dodge = sharesRows ? 0.6 * ((number + 0.5) / lines.length - 0.5) : 0;
    return {
      ...trace,
      x: trace.y,
      y: trace.x.map((row) => row + dodge),
      mode: "markers",
      marker: { ...trace.marker, maxdisplayed: 0 },
      error_x: errorBars(line.points.map((point) => point.y), look.colour),
    };
  });
}

// A label that would run into an earlier one is left out.
function labelTrace(lines, xAxis, yAxis) {
  const share = (value, axis) => (axis.scale(value) - axis.range[0]) / (axis.range[1] - axis.range[0]);
  const kept = [];
  for (const point of lines.flatMap((line) => line.points).filter((point) => point.label)) {
    const [x, y] = [share(point.x, xAxis), share(point.y.mean, yAxis)];
    if (kept.every((other) => Math.abs(x - other.x) > 0.07 || Math.abs(y - other.y) > 0.06)) {
      kept.push({ x, y, point });
    }
  }
  return {
    x: kept.map(({ point }) => point.x),
    y: kept.map(({ point }) => point.y.mean),
    text: kept.map(({ point }) => plainText(point.label)),
    mode: "text",
    textposition: "top right",
    cliponaxis: false,
    hoverinfo: "skip",
  };
}

// One that holds all these numbers, with a margin. Every panel has the same.
function axisFor(numbers, isLog) {
  const scale = isLog ? Math.log10 : (x) => x;
  const [low, high] = extent(numbers.filter((x) => x !== null && (!isLog || x > 0)).map(scale));
  const margin = high > low ? 0.06 * (high - low) : Math.max(Math.abs(low) / 10, 0.5) || 1;
  const range = Number.isFinite(low) ? [low - margin, high + margin] : [0, 1];
  const ends = isLog ? range.map((x) => 10 ** x) : range;
  return { scale, range, ends, layout: { type: isLog ? "log" : "linear", range, zeroline: false } };
}

function axesOf(chart, dense) {
  const points = chart.lines.flatMap((line) => line.points);
  const reach = (value) => (dense && !chart.rows.length ? [value.mean] : [value.mean, value.low, value.high]);
  const values = axisFor([...points.flatMap((point) => reach(point.y)), chart.zero ? 0 : null], chart.logY);
  Object.assign(values.layout, { zeroline: chart.zero, zerolinecolor: "#555", nticks: 5, exponentformat: "power" });
  if (chart.rows.length) {
    const layout = { range: [chart.rows.length - 0.4, -0.6], zeroline: false, showticklabels: false };
    return [values, { layout }];
  }
  const ofMetric = points.flatMap((point) => (point.xInterval ? reach(point.xInterval) : []));
  const x = axisFor([...chart.xs, ...ofMetric], chart.logX);
  const powers = Array.from({ length: 24 }, (_, i) => 4 ** (i - 2));
  const ticks = chart.ticksAtXs ? chart.xs : powers.filter((tick) => x.ends[0] < tick && tick < x.ends[1]);
  const hasTicks = chart.ticksAtXs || (chart.logX && ticks.length > 1);
  if (hasTicks) Object.assign(x.layout, { tickvals: ticks, ticktext: ticks.map(String) });
  return [x, values];
}

// The panels in order, and how many go in a row: one for each value of a setting, if they fit.
function arrange(panels, mostColumns) {
  const counts = panels[0].title.map((_, i) => unique(panels.map(({ title }) => title[i])).length);
  const fitting = counts.filter((count) => count <= mostColumns);
  if (panels.length <= mostColumns || !fitting.length) {
    return [panels, Math.ceil(panels.length / Math.ceil(panels.length / mostColumns))];
  }
  const across = counts.indexOf(Math.max(...fitting));
  const rowOf = ({ title }) => JSON.stringify(title.filter((_, i) => i !== across));
  const rows = unique(panels.map(rowOf));
  return [[...panels].sort((a, b) => rows.indexOf(rowOf(a)) - rows.indexOf(rowOf(b))), counts[across]];
}

function wrapped(text, pixels) {
  const most = Math.max(8, Math.floor(pixels / CHARACTER_WIDTH));
  return text.match(new RegExp(`\\S.{0,${most - 1}}(?=\\s|$)|\\S{1,${most}}`, "gu")) ?? [];
}

// On one line, or else with a line for each setting.
function headingLines(title, pixels) {
  const whole = wrapped(title.join(", "), pixels);
  return whole.length > 1 ? title.flatMap((words) => wrapped(words, pixels)) : whole;
}

// Where the panels go, in pixels. They leave room for the table on the first screen.
function planGrid(chart, width) {
  const labelled = chart.rows.length > 0 && chart.rows.length <= MOST_LABELLED_ROWS;
  const labels = labelled ? chart.rows.map((row) => wrapped(row, Math.min(230, 0.4 * width))) : [];
  const left = labelled ? 10 + CHARACTER_WIDTH * Math.max(...labels.flat().map((line) => line.length)) : 42;
  const [panels, columns] = arrange(chart.panels, Math.max(1, Math.min(4, Math.floor((width - left) / NARROWEST_PANEL))));
  const rows = Math.ceil(panels.length / columns);
  const titles = panels.map(({ title }) => headingLines(title, (0.9 * (width - left)) / columns));
  const titleHeight = Math.max(...titles.map((lines) => lines.length)) * (TITLE_HEIGHT - 3) + 5;

  const isBesideTable = getComputedStyle(byId("overview")).flexDirection === "row";
  const room = isBesideTable ? Math.min(420, innerHeight - 360) : 0.32 * innerHeight;
  let height = Math.max(64, Math.min(room / rows - titleHeight, (0.9 * width) / columns));
  if (labelled) {
    const least = labels.length * (2 + 12 * Math.max(...labels.map((lines) => lines.length)));
    height = Math.max(least, Math.min(height, 30 * labels.length));
  }
  return { panels, titles, labels, columns, rows, left, titleHeight, height };
}

function drawChart(chart) {
  const node = byId("chart");
  const dense = isDense(chart);
  const looks = chooseLooks(chart, dense);
  const labelNote = chart.labelledBy.length && !dense ? ` (points are labelled by ${chart.labelledBy.join(" or ")})` : "";
  byId("y-title").textContent = capitalised(chart.yTitle);
  byId("x-title").textContent = capitalised(chart.xTitle) + labelNote;
  showLegend(looks, chart);
  if (!chart.panels.length) {
    Plotly.purge(node);
    byId("x-title").textContent = "No cell has a value for this figure.";
    return;
  }

  const grid = planGrid(chart, node.clientWidth);
  const [xAxis, yAxis] = axesOf(chart, dense);
  xAxis.layout.nticks = Math.max(3, Math.min(8, Math.round((node.clientWidth - grid.left) / grid.columns / 36)));
  const total = grid.rows * (grid.height + grid.titleHeight);
  const layout = {
    width: node.clientWidth,
    height: total + 20,
    margin: { l: grid.left, r: 6, t: 0, b: 20 },
    font: PLOT_FONT,
    showlegend: false,
    hovermode: "closest",
    dragmode: false,
    annotations: [],
  };
  const traces = [];
  grid.panels.forEach(({ lines }, i) => {
    const [row, column] = [Math.floor(i / grid.columns), i % grid.columns];
    const id = i ? i + 1 : "";
    const top = 1 - (row * (grid.height + grid.titleHeight) + grid.titleHeight) / total;
    const shared = { gridcolor: "#ebebeb", linecolor: "#888", showline: true, fixedrange: true, automargin: false };
    const xDomain = [(column + (column ? 0.04 : 0)) / grid.columns, (column + (column ? 1 : 0.96)) / grid.columns];
    const isLowest = i + grid.columns >= grid.panels.length;
    layout[`xaxis${id}`] = { ...shared, ...xAxis.layout, anchor: `y${id}`, domain: xDomain, showticklabels: isLowest, tickangle: 0 };
    const yDomain = [Math.max(0, top - grid.height / total), top];
    const y = { ...shared, showticklabels: column === 0, ...yAxis.layout, anchor: `x${id}`, domain: yDomain };
    if (grid.labels.length) {
      y.tickvals = grid.labels.map((_, number) => number);
      y.ticktext = grid.labels.map((label) => label.map(plainText).join("<br>"));
      y.showticklabels = column === 0;
    }
    layout[`yaxis${id}`] = y;
    const title = grid.titles[i].map(plainText).join("<br>");
    const above = { xref: `x${id} domain`, yref: `y${id} domain`, x: 0.5, y: 1, yanchor: "bottom", borderpad: 0 };
    if (title) layout.annotations.push({ ...above, text: title, showarrow: false });

    let own;
    if (chart.rows.length) {
      own = rowTraces(lines, looks);
    } else if (dense) {
      own = faintTraces(lines, looks, xAxis.ends);
    } else {
      own = lines.flatMap((line) => tracesOfLine(line, looks.get(nameOf(line)), chart, xAxis.ends));
      own.push(labelTrace(lines, xAxis, yAxis));
    }
    for (const trace of own) traces.push({ ...trace, type: "scatter", xaxis: `x${id}`, yaxis: `y${id}` });
  });
  Plotly.react(node, traces, layout, PLOT_OPTIONS);
}
