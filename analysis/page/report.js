"use strict";
// Text reaches the page only through textContent, so nothing in a sample can act as markup.

for (const gallery of document.querySelectorAll(".gallery")) {
  const select = gallery.querySelector("select");
  const show = () =>
    gallery.querySelectorAll("figure").forEach((f, i) => (f.hidden = i !== select.selectedIndex));
  select.addEventListener("change", show);
  show();
}

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const SIDES = ["left", "right"];

function element(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function tokenElement([text, logprob, id]) {
  const span = element("span", "token", text.replaceAll("\n", "↵"));
  span.style.setProperty("--depth", Math.min(1, -logprob / 12));
  span.title = `token ${id}: ${logprob} nats`;
  return span;
}

function sampleElement(sample) {
  const item = element("li", sample.copies === null ? "" : "duplicate");
  item.append(...sample.tokens.map(tokenElement), sample.cut ? "…" : "");
  item.append(element("span", "score", sample.logprob.toFixed(2)));
  if (sample.copies !== null) item.append(element("span", "badge", `same as ${sample.copies + 1}`));
  if (sample.note) item.append(element("span", "badge", sample.note));
  return item;
}

function buildTree(sets) {
  const root = { children: new Map() };
  sets.forEach((samples, side) => {
    for (const sample of samples) {
      if (sample.note === "failed") continue;
      let node = root;
      for (const token of sample.tokens) {
        if (!node.children.has(token[2])) {
          node.children.set(token[2], { token, counts: [0, 0], children: new Map() });
        }
        node = node.children.get(token[2]);
        node.counts[side] += 1;
      }
    }
  });
  return root;
}

// A run of tokens without a fork makes one line.
function treeElement(parent) {
  const total = (node) => node.counts[0] + node.counts[1];
  const list = element("ul");
  for (let node of [...parent.children.values()].sort((a, b) => total(b) - total(a))) {
    const item = list.appendChild(element("li"));
    item.append(tokenElement(node.token));
    while (node.children.size === 1) {
      const [child] = node.children.values();
      if (total(child) < total(node)) break;
      node = child;
      item.append(tokenElement(node.token));
    }
    if (node.counts[0]) item.append(element("span", "count left", `◀ ${node.counts[0]}`));
    if (node.counts[1]) item.append(element("span", "count right", `${node.counts[1]} ▶`));
    if (node.children.size) item.append(treeElement(node));
  }
  return list;
}

// Two cells that were given different texts each show their own.
function showPrompt(prompt, cells) {
  const texts = cells.map((cell) => prompt.otherTexts[data.inputs[cell]] ?? prompt.text);
  const shared = texts[0] === texts[1];
  byId("prompt-text").textContent = texts[0];
  byId("prompt-text").hidden = !shared;
  SIDES.forEach((side, i) => {
    byId(`${side}-prompt`).textContent = texts[i];
    byId(`${side}-prompt`).hidden = shared;
  });
}

function showSamples() {
  const prompt = byId("prompt").selectedIndex;
  const cells = SIDES.map((side) => byId(`${side}-cell`).selectedIndex);
  const sets = cells.map((cell) => data.sets[cell][prompt]);
  showPrompt(data.prompts[prompt], cells);
  SIDES.forEach((side, i) => byId(`${side}-samples`).replaceChildren(...sets[i].map(sampleElement)));
  byId("tree").replaceChildren(treeElement(buildTree(sets)));
}

function fillSelect(id, labels, selected) {
  byId(id).append(...labels.map((label) => element("option", "", label)));
  byId(id).selectedIndex = selected;
  byId(id).addEventListener("change", showSamples);
}

if (data) {
  fillSelect("prompt", data.prompts.map((p) => `${p.id}: ${p.text.slice(0, 50)}`), 0);
  SIDES.forEach((side, i) => fillSelect(`${side}-cell`, data.cells, data.start[i]));
  showSamples();
}
