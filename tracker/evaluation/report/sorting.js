// A click on a column's header sorts its table. Numbers sort in descending order first, and missing ones stay last.
for (const button of document.querySelectorAll("thead button")) {
  button.addEventListener("click", () => {
    const header = button.parentElement;
    const column = header.cellIndex;
    const body = header.closest("table").tBodies[0];
    const isAscending = header.ariaSort ? header.ariaSort === "descending" : column === 0;
    for (const cell of header.parentElement.cells) cell.ariaSort = null;
    header.ariaSort = isAscending ? "ascending" : "descending";
    const sign = isAscending ? 1 : -1;
    const compareRows = (...rows) => {
      const [first, second] = rows.map((row) => row.cells[column]);
      if (column === 0) return sign * first.textContent.localeCompare(second.textContent, "en", { numeric: true });
      const [left, right] = [first, second].map((cell) => Number(cell.dataset.value));
      return Number.isNaN(left) - Number.isNaN(right) || sign * (left - right) || 0;
    };
    body.append(...[...body.rows].sort(compareRows));
  });
}
