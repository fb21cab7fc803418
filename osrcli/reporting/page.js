// Sort a table by the clicked column: numbers from high to low first, text from A to Z, empty cells last.
for (const heading of document.querySelectorAll("thead th")) {
  heading.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const cell = (row) => row.cells[heading.cellIndex];
    const rows = [...body.rows];
    const numeric = rows.some((row) => "value" in cell(row).dataset);
    const before = heading.getAttribute("aria-sort");
    const sign = (before ? before === "ascending" : numeric) ? -1 : 1;
    const empty = (row) => Number(numeric && !("value" in cell(row).dataset));
    const compare = (a, b) => (numeric ? a.dataset.value - b.dataset.value : a.textContent.localeCompare(b.textContent));
    body.append(...rows.sort((a, b) => empty(a) - empty(b) || sign * compare(cell(a), cell(b)) || 0));
    for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  });
}
