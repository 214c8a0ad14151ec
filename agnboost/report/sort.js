// A click on a heading sorts the candidates by that column, and a second click reverses them. Blanks stay last.
const headings = [...document.querySelectorAll("#candidates th")];
const natural = new Intl.Collator("en", { numeric: true }); // exact for 64-bit identifiers, unlike Number

headings.forEach((heading, column) => {
  heading.querySelector("button").addEventListener("click", () => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const numeric = heading.classList.contains("number");
    const compare = (a, b) => (numeric && !Number.isNaN(a - b) ? a - b : natural.compare(a, b));
    const body = document.querySelector("#candidates tbody");
    const rows = [...body.rows].map((row) => [row.cells[column].textContent, row]);
    rows.sort(([a], [b]) => (a === "") - (b === "") || sign * compare(a, b));
    body.replaceChildren(...rows.map(([, row]) => row));
  });
});
