// A set's sequences as a tree of probability: what it has seen, what is ruled out, and what is
// left to explore.

const TREE_COLOURS = { prefix: "#d6e8f5", seen: "#7db9e0", right: "#6fcfae", ruledOut: "#f0b08a", unexplored: "#e4e4e4" };
// The page's log-probabilities are rounded, so a smaller share of a prefix may be no remainder at all.
const SMALLEST_REMAINDER = 0.001;
const MOST_TREE_DEPTH = 256;

function percent(share) {
  if (share === 0) return "0%";
  if (share < 0.0001) return share.toExponential(1);
  if (share > 0.999 && share < 1) return "over 99.9%";
  return `${Number((100 * share).toPrecision(share < 0.1 ? 2 : 3))}%`;
}

// One box stands for all the tokens beyond the tree's depth.
function tokensInTree({ tokens }, number) {
  if (tokens.length <= MOST_TREE_DEPTH) return tokens;
  const share = tokens.slice(MOST_TREE_DEPTH).reduce((sum, token) => sum + token.share, 0);
  return [...tokens.slice(0, MOST_TREE_DEPTH), { text: "…", id: `rest of ${number}`, share, kept: 0 }];
}

// Each node has its `mass`, and the share of that which its step `kept`.
function growTree(sequences, hidesRuledOut) {
  const newNode = (text, mass) => ({ text, mass, kept: 1, children: new Map() });
  const root = newNode("", 1);
  for (const [number, sequence] of sequences.entries()) {
    let node = root;
    for (const token of tokensInTree(sequence, number)) {
      const share = Math.exp(hidesRuledOut ? token.share - token.kept : token.share);
      if (!hidesRuledOut) node.kept = Math.exp(token.kept);
      const parent = node;
      node = getOrAdd(parent.children, token.id, () => newNode(token.text, parent.mass * share));
    }
    if (sequence.note === "failed") node.kept = 0;
    else node.end = sequence.correct ? "right" : "seen";
  }
  return root;
}

// Only the boxes at the end of a branch have a `value`, and the others are sums.
function boxesOf(root, hasPower) {
  const boxes = [];
  const add = (parent, label, kind, mass, value) => boxes.push({ id: String(boxes.length), parent, label, kind, mass, value });
  const waiting = [[root, ""]];
  for (const [node, parent] of waiting) {
    const id = String(boxes.length);
    const label = node === root ? "prompt" : node.text.replaceAll("\n", "↵").replace(/^ /, "·");
    add(parent, label, node.end ?? "prefix", node.mass, node.end ? node.mass : 0);
    if (node.end) continue;
    const children = [...node.children.values()];
    const seen = children.reduce((sum, child) => sum + child.mass, 0);
    const remainders = [
      ["unexplored", "unexplored", node.mass * node.kept - seen, node.mass * node.kept],
      [hasPower ? "ruled out or lost to the power" : "ruled out", "ruledOut", node.mass * (1 - node.kept), node.mass],
    ];
    for (const [name, kind, mass, whole] of remainders) {
      if (mass > SMALLEST_REMAINDER * whole) add(id, name, kind, mass, mass);
    }
    for (const child of children) waiting.push([child, id]);
  }
  return boxes;
}

function showMasses(node, boxes) {
  const totals = new Map();
  for (const { kind, label, value } of boxes.filter((box) => box.kind !== "prefix")) {
    const name = { right: "seen and right", seen: "seen" }[kind] ?? label;
    getOrAdd(totals, kind, () => ({ name, mass: 0 })).mass += value;
  }
  if (totals.has("right") && totals.has("seen")) totals.get("seen").name = "seen and wrong";
  const kinds = ["right", "seen", "ruledOut", "unexplored"].filter((kind) => totals.has(kind));
  node.replaceChildren(
    kinds.length ? "Of all the probability: " : "",
    ...kinds.map((kind) => {
      const part = element("span", "", `${percent(Math.min(1, totals.get(kind).mass))} ${totals.get(kind).name}`);
      part.style.borderColor = TREE_COLOURS[kind];
      return part;
    }),
  );
}

// The samples would then be too thin to see.
function isMostlyRuledOut(sequences) {
  const ruledOut = boxesOf(growTree(sequences, false)).filter((box) => box.kind === "ruledOut");
  return ruledOut.reduce((sum, box) => sum + box.value, 0) > 0.8;
}

async function showTree(side, sequences, cell) {
  const node = byId(`${side}-tree`);
  const boxesWith = (hides) => (sequences.length ? boxesOf(growTree(sequences, hides), cell.hasPower) : []);
  showMasses(byId(`${side}-mass`), boxesWith(false));
  const boxes = boxesWith(byId("hide-ruled-out")?.checked);
  if (!(await plotlyLoaded)) return;
  Plotly.purge(node);
  if (!boxes.length || !node.clientWidth) return;
  const trace = {
    type: "icicle",
    ids: boxes.map((box) => box.id),
    parents: boxes.map((box) => box.parent),
    labels: boxes.map((box) => plainText(box.label)),
    values: boxes.map((box) => box.value),
    text: boxes.map((box) => percent(box.mass)),
    hovertext: boxes.map((box) => `${plainText(box.label)}: ${percent(box.mass)}`),
    textinfo: "label+text",
    hoverinfo: "text",
    marker: { colors: boxes.map((box) => TREE_COLOURS[box.kind]), line: { color: "#fff", width: 1 } },
    leaf: { opacity: 1 },
    maxdepth: node.clientWidth < 450 ? 5 : 7,
    textfont: PLOT_FONT,
  };
  const layout = {
    width: node.clientWidth,
    height: 340,
    margin: { l: 0, r: 0, t: 24, b: 0 },
    uniformtext: { minsize: 9, mode: "hide" },
  };
  Plotly.newPlot(node, [trace], layout, PLOT_OPTIONS);
}
