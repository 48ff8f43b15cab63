for (const box of document.querySelectorAll(".listing")) {
  const body = box.querySelector("tbody"), rows = [...body.rows], heads = [...box.querySelectorAll("th")];
  const search = Object.assign(document.createElement("input"), { type: "search", placeholder: "Search this table", ariaLabel: "Search this table" });
  const count = Object.assign(document.createElement("output"), { className: "muted" });
  const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
  search.oninput = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    rows.forEach((row, at) => (row.hidden = !words.every((word) => texts[at].includes(word))));
    count.value = search.value && `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows`;
  };
  if (rows.length > 1) box.before(search, count);
  if (heads.length > 2) {
    box.classList.add("cards");
    rows.forEach((row) => heads.forEach((head, at) => (row.cells[at].dataset.heading = head.textContent)));
  }
  const { compare } = new Intl.Collator("en", { numeric: true });
  heads.forEach((head, column) => {
    const button = document.createElement("button"), isNumber = head.classList.contains("r");
    button.append(...head.childNodes);
    head.append(button);
    button.onclick = () => {
      const isRising = head.ariaSort ? head.ariaSort != "ascending" : !isNumber;
      heads.forEach((other) => (other.ariaSort = null));
      head.ariaSort = isRising ? "ascending" : "descending";
      const keyed = rows.map((row) => [row.cells[column].textContent, row]);
      const order = isNumber ? (a, b) => (parseFloat(a) || 0) - (parseFloat(b) || 0) : compare;
      keyed.sort(([a], [b]) => (isRising ? order(a, b) : order(b, a)));
      body.replaceChildren();
      keyed.forEach(([, row]) => body.append(row));
    };
  });
}
