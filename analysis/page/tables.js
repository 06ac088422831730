// Sorts the tables, fits them to the page, and switches between those of the estimators.

const MOST_ROWS_AT_FIRST = 40; // As in report.css.

function sortTable(table, heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of table.tHead.rows[0].cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");

  const isMissing = (entry) => entry.textContent === "–";
  const compare = (a, b) => {
    if (isMissing(a) || isMissing(b)) return isMissing(a) - isMissing(b);
    if (a.dataset.order && b.dataset.order) return sign * (a.dataset.order - b.dataset.order);
    return sign * a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
  };
  const column = heading.cellIndex;
  const body = table.tBodies[0];
  body.append(...[...body.rows].sort((a, b) => compare(a.cells[column], b.cells[column])));
}

function foldLongTable(table) {
  const rows = table.tBodies[0].rows.length;
  if (rows <= MOST_ROWS_AT_FIRST) return;
  table.classList.add("folded");
  const button = element("button", "", `Show all ${rows.toLocaleString("en")} rows`);
  button.addEventListener("click", () => {
    table.classList.remove("folded");
    button.remove();
    fitTables();
  });
  table.after(button);
}

// The main table goes under the figure if it does not fit beside it. In a table that does not fit
// the page at all, each row becomes a card.
function fitTables() {
  const overflows = (box) => box.scrollWidth > box.clientWidth;
  const boxes = [...document.querySelectorAll(".fitted")];
  byId("overview").classList.remove("stacked");
  for (const box of boxes) box.classList.remove("cards");
  byId("overview").classList.toggle("stacked", overflows(boxes[0]));
  for (const box of boxes) box.classList.toggle("cards", overflows(box));
}

for (const table of document.querySelectorAll("table.sortable")) {
  const headings = [...table.tHead.rows[0].cells];
  for (const heading of headings) heading.addEventListener("click", () => sortTable(table, heading));
  for (const entry of table.querySelectorAll("td")) entry.dataset.heading = headings[entry.cellIndex].textContent;
  foldLongTable(table);
}
fitTables();
whenWidthChanges(document.body, fitTables);

byId("choose-quantity")?.addEventListener("change", (event) => {
  document.querySelectorAll(".quantity").forEach((part, i) => {
    part.hidden = i !== event.target.selectedIndex;
  });
  fitTables();
});
