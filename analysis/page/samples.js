// The list of prompts, and the samples of one or two cells side by side.

const SIDES = ["left", "right"].filter((side) => byId(`${side}-cell`));
const chosenCells = () => SIDES.map((side) => Number(byId(`${side}-cell`).value));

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

function showPrompt(node, { text, references }) {
  node.replaceChildren(text);
  if (references.length) node.append(element("span", "reference", `Reference: ${references.join(" | ")}`));
  node.scrollTop = node.scrollHeight;
}

function countInWords({ size, right, distinct, sequences }, cell) {
  if (!size) return "No samples.";
  if (cell.endings) return `One trace, with ${cell.endings} ending${cell.endings > 1 ? "s" : ""} from each fork.`;
  if (cell.hasChoices) return `${size} choices, the likeliest first.`;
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
    byId(`${side}-count`).textContent = countInWords(set, cell);
    const forks = cell.forks?.[prompt] ?? [];
    showSequences(byId(`${side}-samples`), forks.length ? [] : sequences, cell, scale);
    showForks(byId(`${side}-forks`), sequences[0], forks, cell, scale);
    showTree(side, cell.forks ? [] : sequences, cell);
    rulesOut ||= sequences.some(({ tokens }) => tokens.some((token) => token.kept < 0));
  });
  if (byId("about-trees")) byId("about-trees").hidden = cells.every((cell) => data.samples.cells[cell].forks);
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
