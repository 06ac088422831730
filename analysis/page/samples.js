// The list of prompts, and the samples of one or two cells side by side.

const SIDES = ["left", "right"].filter((side) => byId(`${side}-cell`));
const chosenCells = () => SIDES.map((side) => Number(byId(`${side}-cell`).value));

function readSequence([tokens, model, count, mark, shares, kept, note, answer, divergences]) {
  const nats = (list, i) => -list[i] / 1000;
  return {
    tokens: tokens.map((index, i) => ({
      text: data.samples.tokens[index][0],
      id: data.samples.tokens[index][1],
      logprob: nats(model, i),
      share: nats(shares || model, i),
      kept: kept ? nats(kept, i) : 0,
      divergence: divergences?.[i] && readDivergence(divergences[i]),
    })),
    count,
    correct: mark ? mark === 2 : null,
    note,
    answer,
  };
}

// A cell may lack a prompt, or have no samples of it.
function setOf(cell, prompt) {
  const [size, right, distinct, sequences] = data.samples.sets[cell][prompt] ?? [0, 0, 0, []];
  return { size, right, distinct, sequences };
}

function promptOf(cell, prompt) {
  const { usual, others } = data.samples.prompts[prompt];
  return others[data.samples.cells[cell].input] ?? usual;
}

// Each takes the sets of the chosen cells. A set is right if any of its samples is.
function filters() {
  const isWrong = (set) => !set.right && set.sequences.some(([, , , mark]) => mark);
  const choices = new Map([["every prompt", () => true]]);
  if (data.samples.hasMarks && SIDES.length === 2) {
    choices.set("right in A and wrong in B", ([a, b]) => a.right && isWrong(b));
    choices.set("right in B and wrong in A", ([a, b]) => b.right && isWrong(a));
    choices.set("right in both", ([a, b]) => a.right && b.right);
    choices.set("wrong in both", ([a, b]) => isWrong(a) && isWrong(b));
  } else if (data.samples.hasMarks) {
    choices.set("with a right sample", ([set]) => set.right);
    choices.set("with no right sample", ([set]) => isWrong(set));
  }
  return choices.set("with duplicates", (sets) => sets.some((set) => set.distinct < set.size));
}

function searchableText(cells, prompt) {
  const texts = [data.samples.prompts[prompt].id];
  for (const cell of cells) {
    const { text, references } = promptOf(cell, prompt);
    texts.push(text, ...references);
    for (const [tokens] of setOf(cell, prompt).sequences) {
      texts.push(tokens.map((index) => data.samples.tokens[index][0]).join(""));
    }
  }
  return texts.join("\n").toLowerCase();
}

function listPrompts() {
  const cells = chosenCells();
  const passes = filters().get(byId("filter").value);
  const wanted = byId("search").value.toLowerCase();
  const choices = [];
  data.samples.prompts.forEach(({ id, label }, prompt) => {
    if (!passes(cells.map((cell) => setOf(cell, prompt)))) return;
    if (!wanted || searchableText(cells, prompt).includes(wanted)) choices.push([prompt, `${id}: ${label}`]);
  });
  const select = byId("prompt");
  fillSelect(select, choices, select.value);
  if (select.selectedIndex < 0) select.selectedIndex = 0;
  byId("found").textContent = `${choices.length} of ${data.samples.prompts.length} prompts`;
  showSamples();
}

function tokenElement({ text, logprob, id, divergence }, cell, scale) {
  const span = element("span", "token", visibleText(text));
  span.style.setProperty("--depth", id < 0 ? 0 : Math.min(1, -logprob / 12));
  if (id >= 0) span.title = `token ${id}: ${logprob.toFixed(2)} nats`;
  addDivergence(span, divergence, cell.comparison?.other, scale);
  return span;
}

function sequenceElement({ tokens, count, correct, note, answer }, cell, scale) {
  const item = element("li");
  const logprob = tokens.reduce((sum, token) => sum + token.logprob, 0);
  item.append(...tokens.map((token) => tokenElement(token, cell, scale)), element("span", "score", logprob.toFixed(2)));
  if (count > 1) item.append(element("span", "badge", `× ${count}`));
  if (answer) item.append(element("span", "badge", `answer: ${answer}`));
  if (correct !== null) item.append(element("span", `badge ${correct ? "right" : "wrong"}`, correct ? "✓ right" : "✗ wrong"));
  if (note) item.append(element("span", "badge", note));
  return item;
}

function showPrompt(node, { text, references }) {
  node.replaceChildren(text);
  if (references.length) node.append(element("span", "reference", `Reference: ${references.join(" | ")}`));
  node.scrollTop = node.scrollHeight;
}

function countInWords({ size, right, distinct, sequences }) {
  if (!size) return "No samples.";
  const parts = [`${size} sample${size > 1 ? "s" : ""}`];
  if (size > 1) parts.push(`${distinct} distinct`);
  if (sequences.some(([, , , mark]) => mark)) parts.push(`${right} right`);
  const rest = sequences.length < distinct ? ` The list and the tree have the first ${sequences.length}.` : "";
  return `${parts.join(", ")}.${rest}`;
}

function showSamples() {
  byId("chosen").hidden = byId("prompt").selectedIndex < 0;
  if (byId("chosen").hidden) return;
  const prompt = Number(byId("prompt").value);
  const cells = chosenCells();
  // Two cells that were given different texts each show their own.
  const prompts = cells.map((cell) => promptOf(cell, prompt));
  const shared = prompts.every((each) => JSON.stringify(each) === JSON.stringify(prompts[0]));
  byId("prompt-text").hidden = !shared;
  showPrompt(byId("prompt-text"), prompts[0]);
  const scale = colourScale(cells.map((cell) => data.samples.cells[cell]));
  showColourKey(scale);
  let rulesOut = false;
  SIDES.forEach((side, i) => {
    const cell = data.samples.cells[cells[i]];
    const set = setOf(cells[i], prompt);
    const sequences = set.sequences.map(readSequence);
    byId(`${side}-name`).textContent = (SIDES.length > 1 ? `${"AB"[i]}: ` : "") + cell.name;
    byId(`${side}-prompt`).hidden = shared;
    showPrompt(byId(`${side}-prompt`), prompts[i]);
    byId(`${side}-count`).textContent = countInWords(set);
    byId(`${side}-samples`).replaceChildren(...sequences.map((sequence) => sequenceElement(sequence, cell, scale)));
    showTree(side, sequences, cell);
    rulesOut ||= sequences.some(({ tokens }) => tokens.some((token) => token.kept < 0));
  });
  if (byId("ruled-out")) byId("ruled-out").hidden = !rulesOut;
}

if (data.samples) {
  SIDES.forEach((side, i) => {
    fillSelect(byId(`${side}-cell`), data.samples.cells.map((cell, n) => [n, cell.name]), data.samples.start[i]);
    byId(`${side}-cell`).addEventListener("change", listPrompts);
  });
  fillSelect(byId("filter"), [...filters().keys()].map((name) => [name, name]), "every prompt");
  byId("filter").addEventListener("change", listPrompts);
  byId("search").addEventListener("input", listPrompts);
  byId("prompt").addEventListener("change", showSamples);
  byId("hide-ruled-out")?.addEventListener("change", showSamples);
  byId("colour-by")?.addEventListener("change", showSamples);
  whenWidthChanges(byId("samples"), showSamples);
  const opensThin = chosenCells().some((cell) => isMostlyRuledOut(setOf(cell, 0).sequences.map(readSequence)));
  if (byId("hide-ruled-out")) byId("hide-ruled-out").checked = opensThin;
  listPrompts();
}
