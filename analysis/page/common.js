"use strict";
// A user's text reaches the page through textContent, and reaches Plotly through plainText, so
// nothing in it can act as markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const unique = (items) => [...new Set(items)];
const capitalised = (text) => (text.startsWith("pass@") ? text : text.replace(/^./, (c) => c.toUpperCase()));
const plainText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const PLOT_OPTIONS = { displayModeBar: false, showTips: false };
const PLOT_FONT = { family: "system-ui, sans-serif", size: 11, color: "#1a1a1a" };

function element(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

// `choices` are [value, text] pairs.
function fillSelect(select, choices, selected) {
  select.replaceChildren();
  for (const [value, text] of choices) select.append(new Option(text, value));
  select.value = selected;
}

function getOrAdd(map, key, make) {
  if (!map.has(key)) map.set(key, make());
  return map.get(key);
}

// Calls `draw` whenever the element gets another width.
function whenWidthChanges(node, draw) {
  let width = node.clientWidth;
  new ResizeObserver(() => {
    if (node.clientWidth === width) return;
    width = node.clientWidth;
    requestAnimationFrame(draw);
  }).observe(node);
}

// Whether Plotly is there. The page holds it compressed, at a third of its size.
const plotlyLoaded = (async () => {
  if (!byId("plotly")) return false;
  const bytes = Uint8Array.from(atob(byId("plotly").textContent), (c) => c.charCodeAt(0));
  const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  document.head.append(element("script", "", await new Response(unpacked).text()));
  return true;
})();

for (const form of document.forms) form.addEventListener("submit", (event) => event.preventDefault());
