// Arrow keys move among the trials of a grid, and Tab leaves it.

const CELL = "a.cell[href]";

document.addEventListener("focusin", ({ target }) => {
  if (!target.matches(CELL)) return;
  for (const cell of document.querySelectorAll(CELL)) cell.tabIndex = cell === target ? 0 : -1;
});

document.addEventListener("keydown", (event) => {
  const { target } = event;
  const move = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  if (!move || !target.matches(CELL) || event.altKey || event.ctrlKey || event.metaKey) return;
  const rows = [...document.querySelectorAll(".cells")];
  const row = rows[rows.indexOf(target.parentElement) + move[0]];
  const column = [...target.parentElement.children].indexOf(target) + move[1];
  const next = row?.children[Math.min(column, row.children.length - 1)];
  if (next) {
    event.preventDefault();
    next.focus();
  }
});
