const table = document.querySelector("table.sortable");
const headings = [...table.tHead.rows[0].cells];
const ranked = [...table.tBodies[0].rows];

function compare(a, b, direction) {
  if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent; // blanks stay last
  if ("order" in a.dataset) return direction * (a.dataset.order - b.dataset.order);
  return direction * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
}

headings.forEach((heading, column) => {
  heading.addEventListener("click", () => {
    const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    const rows = [...ranked].sort((a, b) => compare(a.cells[column], b.cells[column], direction));
    table.tBodies[0].append(...rows);
  });
});
