// A trace, with the chance of each answer along it: first as one figure, and then beside its text.

const COLOUR_OF_RIGHT = "#009E73";
const COLOURS_OF_WRONG = ["#D55E00", "#0072B2", "#E69F00", "#CC79A7", "#56B4E9"];
const OTHER_ANSWERS = { name: "other answers", colour: "#9a9a9a" };
const NO_ANSWER = { name: "no answer", colour: "#e0e0e0" };

const outcomeName = ([answer, , isRight]) => (isRight ? `✓ ${answer}` : answer);

// The right answers come first, and then the commonest.
function chooseSeries(forks) {
  const totals = new Map();
  for (const outcome of forks.flatMap(([, outcomes]) => outcomes)) {
    const [answer, share, isRight] = outcome;
    if (answer || isRight) getOrAdd(totals, outcomeName(outcome), () => ({ isRight, total: 0 })).total += share;
  }
  const ordered = [...totals].sort(([, a], [, b]) => b.isRight - a.isRight || b.total - a.total);
  const right = ordered.filter(([, { isRight }]) => isRight).map(([name]) => ({ name, colour: COLOUR_OF_RIGHT }));
  const wrong = ordered.slice(right.length, right.length + COLOURS_OF_WRONG.length);
  return [...right, ...wrong.map(([name], i) => ({ name, colour: COLOURS_OF_WRONG[i] }))];
}

// Each series that has a share at this place, with that share.
function sharesOf(outcomes, series) {
  const shareOf = (name) => outcomes.find((outcome) => outcomeName(outcome) === name)?.[1] ?? 0;
  const named = series.map((each) => [each, shareOf(each.name)]);
  const rest = 1 - shareOf("") - named.reduce((sum, [, share]) => sum + share, 0);
  return [...named, [OTHER_ANSWERS, rest], [NO_ANSWER, shareOf("")]].filter(([, share]) => share > 0.0005);
}

function stackElement(shares, position) {
  const stack = element("div", "stack");
  stack.title = `After ${countTokens(position)}: ${shares.map(([{ name }, share]) => `${name} ${percent(share)}`).join(", ")}`;
  for (const [{ colour }, share] of shares) {
    Object.assign(stack.appendChild(element("span")).style, { background: colour, flexGrow: share });
  }
  return stack;
}

function legendElement(places, series) {
  const legend = element("p", "mass");
  const used = new Set(places.flatMap(({ shares }) => shares.map(([each]) => each)));
  for (const { name, colour } of [...series, OTHER_ANSWERS, NO_ANSWER].filter((each) => used.has(each))) {
    legend.appendChild(element("span", "", name)).style.borderColor = colour;
    legend.append(" ");
  }
  return legend;
}

function showForks(node, trace, forks, cell, scale) {
  node.replaceChildren();
  if (!forks.length) return;
  const series = chooseSeries(forks);
  const places = forks.map(([position, outcomes], i) => ({
    position,
    end: forks[i + 1]?.[0] ?? trace.length,
    commonest: outcomes[0],
    shares: sharesOf(outcomes, series),
  }));
  const rows = element("div", "fork-rows");
  const figure = element("div", "fork-figure");
  const text = (start, end) => textElement(trace.tokens.slice(start, end), cell, scale);
  if (places[0].position > 0) {
    figure.appendChild(element("div")).style.flexGrow = places[0].position;
    rows.append(element("div"), text(0, places[0].position));
  }
  for (const { position, end, commonest, shares } of places) {
    const chance = element("div", "chance");
    chance.append(stackElement(shares, position), `${outcomeName(commonest) || NO_ANSWER.name}: ${percent(commonest[1])}`);
    rows.append(chance, text(position, end));
    const column = figure.appendChild(stackElement(shares, position));
    column.style.flexGrow = end - position;
    column.addEventListener("click", () => chance.scrollIntoView({ block: "center" }));
  }
  const axis = element("p", "note fork-axis");
  axis.append(element("span", "", "start of the trace"), element("span", "", countTokens(trace.length)));
  const heading = element("p", "trace-marks");
  heading.append(trace.answer ? "The trace itself:" : "The trace itself has no answer.", ...markElements(trace));
  const about = "Each bar shows how the endings answer, if they start afresh just before the text beside it.";
  node.append(heading, legendElement(places, series), figure, axis, element("p", "note", about), rows);
}
