// Sorts the values of a view into panels, lines and points, as chart.py does.

const BY_CELL = "cell";
const metricNamed = (name) => data.chart.metrics.find((metric) => metric.name === name);
const settingNamed = (name) => data.chart.settings.find((setting) => setting.name === name);
const isCost = (view) => metricNamed(view.metric).costs.includes(view.x);

function readValue([cell, k, mean, low, high, n, baseline]) {
  return { number: cell, cell: data.chart.cells[cell], k, mean, low, high, n, baseline };
}

// A cell's value of a setting: alone, in words that stand by themselves, and as a number.
const valueOf = (cell, setting) => cell.settings[setting]?.[0];
const wordsOf = (cell, setting) => cell.settings[setting]?.[1];
const numberOf = (cell, setting) => cell.settings[setting]?.[2];

// That a transform is off is said only if there is nothing else to say.
function describe(cell, settings) {
  const own = settings.filter((setting) => wordsOf(cell, setting));
  const telling = own.filter((setting) => !cell.off.includes(setting));
  return (telling.length ? telling : own).map((setting) => wordsOf(cell, setting)).join(", ");
}

// Whether the cell has no place along this setting, and so is shown beside all its values.
function standsApart(cell, setting, metric) {
  if (!Object.hasOwn(cell.settings, setting)) return true;
  return cell.fixed.includes(setting) && !(setting === "samples" && metric.dependsOnSize);
}

function valuesOf(view, metric, other) {
  let values = (view.difference ? metric.differences : [...metric.values, ...metric.levels]).map(readValue);
  if (metric.isFamily && !isCost(view)) {
    const byK = values.filter((value) => value.k <= value.cell.size).sort((a, b) => a.k - b.k);
    values = [...new Map(byK.map((value) => [`${value.number} ${value.baseline}`, value])).values()];
  }
  const ofSets = values.filter((value) => value.cell.size > 1);
  const dependsOnSize = metric.dependsOnSize || other?.dependsOnSize;
  if (dependsOnSize && view.x !== "samples" && ofSets.length) values = ofSets;
  return values.sort((a, b) => a.number - b.number || a.k - b.k);
}

class Sorter {
  constructor(view) {
    this.view = view;
    this.metric = metricNamed(view.metric);
    this.isCost = isCost(view);
    this.isSetting = !this.isCost && Boolean(settingNamed(view.x));
    this.isScatter = !this.isCost && !this.isSetting && view.x !== BY_CELL;
    this.values = valuesOf(view, this.metric, this.isScatter ? metricNamed(view.x) : null);
    this.cells = unique(this.values.map((value) => value.cell));
    this.hasRows = view.x === BY_CELL || (this.isSetting && !this.isNumber(view.x));
    this.settings = data.chart.settings.map((setting) => setting.name);
    const taken = [view.x, view.colour, ...view.panels, this.isCost ? "samples" : null];
    this.rest = this.settings.filter((setting) => !taken.includes(setting));
    this.rows = new Map();
    this.along = this.isScatter ? this.chooseSettingsAlongLines() : new Map();

    this.baselines = new Map();
    for (const value of this.values) getOrAdd(this.baselines, value.cell, () => new Set()).add(value.baseline);
    const ofX = this.isScatter ? metricNamed(view.x) : metricNamed(`${view.x}_at_K`);
    const xs = (ofX?.values ?? []).map(readValue);
    this.xs = new Map(xs.map((x) => [`${x.number} ${this.isScatter ? 0 : x.k}`, x]));
  }

  isNumber(setting) {
    return this.cells.every((cell) => numberOf(cell, setting) !== null);
  }

  apart(cell, setting) {
    return standsApart(cell, setting, this.metric);
  }

  colourOf(cell) {
    return describe(cell, [this.view.colour]);
  }

  // By colour, where both axes are metrics: the number that changes most.
  chooseSettingsAlongLines() {
    const along = new Map();
    for (const colour of unique(this.cells.map((cell) => this.colourOf(cell)))) {
      const own = this.cells.filter((cell) => this.colourOf(cell) === colour);
      const length = (s) => unique(own.map((cell) => !cell.off.includes(s) && valueOf(cell, s)).filter(Boolean)).length;
      const sweeps = this.rest.filter((setting) => this.isNumber(setting) && length(setting) > 1);
      if (sweeps.length) along.set(colour, sweeps.sort((a, b) => length(a) - length(b)).at(-1));
    }
    return along;
  }

  name(value, settings) {
    const name = describe(value.cell, settings.filter((setting) => !this.apart(value.cell, setting)));
    if (this.baselines.get(value.cell).size < 2) return name;
    return `${name} against ${data.chart.baselines[value.baseline]}`.trim();
  }

  // The setting that runs along the cell's line, if it is on one.
  alongOf(cell) {
    const setting = this.along.get(this.colourOf(cell));
    return cell.off.includes(setting) ? undefined : setting;
  }

  isLevel({ cell, k }) {
    if (this.isCost) return k === 0; // It is the same at every K.
    return this.isSetting && !this.hasRows && (this.apart(cell, this.view.x) || cell.off.includes(this.view.x));
  }

  variant(value) {
    if (this.hasRows) return "";
    const cell = value.cell;
    const settings = this.rest.filter((setting) => setting !== this.alongOf(cell));
    const name = this.name(value, [...settings, ...cell.off.filter((setting) => setting === this.view.x)]);
    const saysTemperature = cell.fixed.includes("temperature") && cell.size > 1 && !this.isScatter;
    return [name, saysTemperature && wordsOf(cell, "temperature")].filter(Boolean).join(", ");
  }

  row(value) {
    const hidden = [...this.view.panels, this.view.x === BY_CELL ? null : this.view.colour];
    const name = this.name(value, this.settings.filter((setting) => !hidden.includes(setting)));
    return getOrAdd(this.rows, name || value.cell.strategy, () => this.rows.size);
  }

  point(value) {
    if (this.hasRows) return { x: this.row(value), y: value };
    if (this.isCost && (this.view.x === "K" || value.k === 0)) return { x: value.k, y: value };
    if (this.isSetting) return { x: numberOf(value.cell, this.view.x) ?? 0, y: value };
    const x = this.xs.get(`${value.number} ${this.isScatter ? 0 : value.k}`);
    if (this.isCost) return x?.mean > 0 ? { x: x.mean, y: value } : null;
    const label = valueOf(value.cell, this.alongOf(value.cell));
    return x ? { x: x.mean, y: value, label, xInterval: x } : null;
  }

  // null stands for every value.
  titlesOf(cell) {
    return this.view.panels.map((setting) => (this.apart(cell, setting) ? null : wordsOf(cell, setting)));
  }

  panelTitles() {
    const whole = this.cells.map((cell) => this.titlesOf(cell)).filter((words) => !words.includes(null));
    const titles = unique(whole.map((words) => JSON.stringify(words))).map((text) => JSON.parse(text));
    const order = unique(titles.flat());
    const gaps = (a, b) => a.map((word, i) => order.indexOf(word) - order.indexOf(b[i]));
    return titles.length ? titles.sort((a, b) => gaps(a, b).find(Boolean) ?? 0) : [[]];
  }

  place(value) {
    return [this.titlesOf(value.cell), this.colourOf(value.cell), this.variant(value)];
  }

  sort() {
    const panels = this.panelTitles().map((title) => ({ title, lines: new Map() }));
    let values = this.values;
    if (this.isCost) {
      // Sets that differ only in size make one line.
      const bySize = values.filter((value) => this.point(value)).sort((a, b) => a.cell.size - b.cell.size);
      const largest = new Map(bySize.map((value) => [JSON.stringify([this.place(value), value.k]), value]));
      values = [...largest.values()].sort((a, b) => a.number - b.number || a.k - b.k);
    }
    for (const value of values) {
      const point = this.point(value);
      if (!point) continue;
      const [titles, colour, variant] = this.place(value);
      const isLevel = this.isLevel(value);
      for (const { title, lines } of panels) {
        if (!title.every((word, i) => titles[i] === null || titles[i] === word)) continue;
        const key = JSON.stringify([colour, variant, isLevel]);
        getOrAdd(lines, key, () => ({ colour, variant, isLevel, points: [] })).points.push(point);
      }
    }
    for (const panel of panels) {
      panel.lines = [...panel.lines.values()];
      for (const line of panel.lines) {
        const byLabel = line.points.every((point) => point.label);
        line.points.sort((a, b) => (byLabel ? Number(a.label) - Number(b.label) : a.x - b.x));
      }
    }
    return panels.filter((panel) => panel.lines.length);
  }
}

function extent(numbers) {
  return numbers.reduce(([low, high], x) => [Math.min(low, x), Math.max(high, x)], [Infinity, -Infinity]);
}

function spans(numbers, factor) {
  const [low, high] = extent(numbers);
  return low > 0 && factor * low <= high;
}

function makeChart(view) {
  const sorter = new Sorter(view);
  const metric = sorter.metric;
  const panels = sorter.sort();
  const lines = panels.flatMap((panel) => panel.lines);
  const xs = unique(lines.flatMap((line) => (line.isLevel ? [] : line.points.map((point) => point.x))));
  const ys = lines.flatMap((line) => line.points.map((point) => point.y.mean));
  const isNumber = sorter.isSetting && !sorter.hasRows;
  let xTitle = sorter.isCost ? data.chart.costs[view.x] : "";
  if (sorter.isScatter) xTitle = metricNamed(view.x).phrase;
  if (isNumber) xTitle = settingNamed(view.x).words;
  const change = metric.logScale ? "log ratio to baseline" : "change from baseline";
  return {
    xTitle,
    yTitle: view.difference ? `${metric.phrase}: ${change}` : metric.phrase,
    panels,
    lines,
    xs,
    ticksAtXs: (isNumber || (sorter.isCost && view.x === "K")) && xs.length <= 7,
    colours: unique(data.chart.cells.map((cell) => sorter.colourOf(cell))),
    rows: [...sorter.rows.keys()],
    logX: sorter.isCost || (isNumber && view.x !== "temperature" && xs.length > 2 && spans(xs, 8)),
    logY: metric.name.startsWith("normalizer") && spans(ys, 1000),
    labelledBy: unique([...sorter.along.values()]).map((setting) => settingNamed(setting).words),
    zero: view.difference,
  };
}
