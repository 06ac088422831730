// What compare_with adds: the colours of divergence, both sides' likeliest tokens at a position,
// and the list of positions where they differ most.

const DECADES_OF_COLOUR = 3;
const MEASURES = { kl: "KL divergence", tv: "total variation", logprob: "log-probability" };

const visibleText = (text) => text.replaceAll("\n", "↵");
const shortNumber = (value) => {
  if (value === Infinity) return "∞";
  return value > 0 && value < 0.001 ? value.toExponential(1) : String(Number(value.toPrecision(2)));
};

function readDivergence([kl, tv, own, other]) {
  const readTop = (top) => top.map(([index, probability]) => ({ text: data.samples.tokens[index][0], probability }));
  return { kl: kl < 0 ? Infinity : kl, tv, own: readTop(own), other: readTop(other) };
}

// The measure that colours the tokens of these cells, and its value at the darkest colour.
function colourScale(cells) {
  const measure = byId("colour-by")?.value ?? "logprob";
  const darkest = Math.max(...cells.map((cell) => cell.comparison?.darkest[measure] ?? 0));
  return { measure, darkest: darkest > 0 ? 10 ** Math.ceil(Math.log10(darkest)) : 1 };
}

function depthOf(value, darkest) {
  return Math.max(0, Math.min(1, 1 + Math.log10(value / darkest) / DECADES_OF_COLOUR));
}

function showColourKey({ measure, darkest }) {
  if (!byId("colour-by")) return;
  byId("key-of-logprob").hidden = measure !== "logprob";
  byId("key-of-divergence").hidden = measure === "logprob";
  byId("key-of-divergence").querySelectorAll(".token").forEach((swatch, i) => {
    swatch.textContent = shortNumber(darkest * 10 ** (i - DECADES_OF_COLOUR));
  });
}

function likeliestElement(top) {
  const list = element("ol", "likeliest");
  for (const { text, probability } of top) {
    const item = element("li");
    item.style.setProperty("--share", probability);
    item.append(element("span", "piece", visibleText(text)), element("span", "", probability.toFixed(3)));
    list.append(item);
  }
  return list;
}

function showLikeliest(token, divergence, other) {
  const panel = byId("likeliest");
  byId("likeliest-distance").textContent = `KL ${shortNumber(divergence.kl)} nats, total variation ${shortNumber(divergence.tv)}`;
  byId("likeliest-other-name").textContent = other;
  byId("likeliest-own").replaceChildren(likeliestElement(divergence.own));
  byId("likeliest-other").replaceChildren(likeliestElement(divergence.other));
  panel.hidden = false;
  const { left, top, bottom } = token.getBoundingClientRect();
  const fitsBelow = bottom + panel.offsetHeight + 4 < innerHeight;
  panel.style.left = `${Math.max(0, Math.min(left, document.documentElement.clientWidth - panel.offsetWidth))}px`;
  panel.style.top = `${fitsBelow ? bottom + 4 : top - panel.offsetHeight - 4}px`;
}

// Colours a token's element by its divergence, if that is the measure, and lets it be pointed at.
function addDivergence(span, divergence, other, { measure, darkest }) {
  if (measure !== "logprob") {
    span.classList.add("diverging");
    span.style.setProperty("--depth", divergence ? depthOf(divergence[measure], darkest) : 0);
  }
  if (!divergence) return;
  span.addEventListener("mouseenter", () => showLikeliest(span, divergence, other));
  span.addEventListener("mouseleave", () => (byId("likeliest").hidden = true));
}

function positionRow({ prompt, position, before, token, divergence }) {
  const { kl, tv, own, other } = readDivergence(divergence);
  const label = data.samples.prompts.find(({ id }) => id === prompt)?.label ?? "";
  const place = element("td", "place");
  place.append(element("small", "", `${prompt}: ${label}`), visibleText(before), element("mark", "", visibleText(data.samples.tokens[token][0])));
  const row = element("tr");
  row.append(place, ...[position, shortNumber(kl), shortNumber(tv)].map((text) => element("td", "number", text)));
  for (const top of [own, other]) row.appendChild(element("td")).append(likeliestElement(top.slice(0, 3)));
  return row;
}

function listPositions() {
  const { other, positions } = data.samples.cells[byId("positions-cell").value].comparison;
  byId("positions-other-name").textContent = `Likeliest for ${other}`;
  byId("positions-rows").replaceChildren(...positions.map(positionRow));
  byId("positions-table").hidden = !positions.length;
  byId("no-positions").hidden = positions.length > 0;
}

if (data.samples?.compares) {
  const compared = [...data.samples.cells.entries()].filter(([, cell]) => cell.comparison);
  const distance = ([, cell]) => cell.comparison.darkest.tv;
  const [farthest] = compared.reduce((a, b) => (distance(b) > distance(a) ? b : a));
  fillSelect(byId("positions-cell"), compared.map(([n, cell]) => [n, cell.name]), farthest);
  byId("positions-cell").addEventListener("change", listPositions);
  listPositions();
  const hasInfinite = compared.some(([, cell]) => cell.comparison.hasInfinite);
  fillSelect(byId("colour-by"), Object.entries(MEASURES), hasInfinite ? "tv" : "kl");
  addEventListener("scroll", () => (byId("likeliest").hidden = true));
}
