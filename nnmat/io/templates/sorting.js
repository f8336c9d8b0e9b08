// A heading sorts the table by its column, and again the other way. Empty cells stay last.
for (const heading of document.querySelectorAll("th:has(button)")) {
  heading.onclick = () => {
    const way = heading.ariaSort == "ascending" ? -1 : 1, body = heading.closest("table").tBodies[0];
    const key = row => row.cells[heading.cellIndex].dataset.key;
    const compare = (a, b) => isNaN(a - b) ? a.localeCompare(b, undefined, {numeric: true}) : a - b;
    for (const other of heading.parentNode.cells) other.ariaSort = null;
    heading.ariaSort = way > 0 ? "ascending" : "descending";
    body.append(...[...body.rows].sort((a, b) => !key(a) - !key(b) || way * compare(key(a), key(b))));
  };
}
