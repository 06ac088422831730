// Sorts the tables, and switches between those of the estimators.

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

for (const table of document.querySelectorAll("table.sortable")) {
  for (const heading of table.tHead.rows[0].cells) {
    heading.addEventListener("click", () => sortTable(table, heading));
  }
}

byId("choose-quantity")?.addEventListener("change", (event) => {
  document.querySelectorAll(".quantity").forEach((part, i) => {
    part.hidden = i !== event.target.selectedIndex;
  });
});
