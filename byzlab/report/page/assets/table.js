const PARTIAL = "Bold, tests, worst cases and ranks also count rows and columns that are left out.";
const cellAt = (table, row, col) => table.cells[row * table.cols.length + col];
const isPartial = (table, rows, cols) => rows.length * cols.length < table.cells.length;

const state = {
  hidden: new Map(), // by key, the values that are filtered out
  sort: null, // a stub's number or a column's labels, and a sign
  opened: null, // the button of the cell whose runs are on show
};
const grid = byId("table");
const section = () => index.sections[byId("section").selectedIndex];
const current = () => section().tables[byId("metric").selectedIndex];
const collator = new Intl.Collator("en", { numeric: true });

function passing(keys, axis) {
  return [...axis.keys()].filter((at) => keys.every((key, depth) => !state.hidden.get(key)?.has(axis[at][depth])));
}

/** The numbers of the rows and columns on show, in their order. */
function onShow(table) {
  const [rows, cols] = [passing(table.rowKeys, table.rows), passing(table.colKeys, table.cols)];
  const { by, sign } = state.sort ?? {};
  const col = table.cols.findIndex((labels) => JSON.stringify(labels) === by);
  if (typeof by === "number") {
    rows.sort((a, b) => {
      const [x, y] = [table.stubs[a][by], table.stubs[b][by]];
      return sign * (x - y || collator.compare(x, y));
    });
  } else if (col >= 0) {
    const value = (row) => cellAt(table, row, col).value;
    rows.sort((a, b) => (value(a) === null) - (value(b) === null) || sign * (value(a) - value(b)));
  }
  return [rows, cols];
}

function heading(text, by, firstSign) {
  const isSorted = state.sort?.by === by;
  const onclick = () => {
    const place = cell.cellIndex;
    state.sort = !isSorted ? { by, sign: firstSign } : state.sort.sign === firstSign ? { by, sign: -firstSign } : null;
    drawTable();
    moveTo(grid.rows[0].cells[place].firstChild);
  };
  const cell = element("th", { scope: "col", className: typeof by === "number" ? "stub" : "" }, element("button", { onclick, tabIndex: -1 }, text));
  if (isSorted) cell.ariaSort = state.sort.sign > 0 ? "ascending" : "descending";
  return cell;
}

function body(table, row, col) {
  const cell = cellAt(table, row, col);
  const onclick = ({ currentTarget }) => {
    moveTo(currentTarget);
    if (!cell.runs.length) return;
    state.opened?.parentNode.classList.remove("open");
    (state.opened = currentTarget).parentNode.classList.add("open");
    const place = [...table.stubs[row], ...table.heads[col]].filter(Boolean).join(" · ");
    openCell(`${place}: ${cell.text}`, cell.runs, table.field);
  };
  const button = element("button", { onclick, tabIndex: -1, ariaDisabled: String(!cell.runs.length) }, cell.text);
  return element("td", { className: cell.bold ? "best" : "" }, button);
}

function drawTable() {
  const table = current();
  const [rows, cols] = onShow(table);
  const heads = [
    ...table.corner.map((text, at) => heading(text, at, 1)),
    ...cols.map((col) => heading(table.heads[col].filter(Boolean).join("\n"), JSON.stringify(table.cols[col]), -1)),
  ];
  const lines = rows.map((row) =>
    element("tr", {}, table.stubs[row].map((text) => element("th", { scope: "row", className: "stub" }, text)), cols.map((col) => body(table, row, col))),
  );
  grid.replaceChildren(element("thead", {}, element("tr", {}, heads)), element("tbody", {}, lines));
  grid.querySelector("button")?.setAttribute("tabindex", 0);
  byId("caption").textContent = table.caption;
  const notes = isPartial(table, rows, cols) ? [...table.below, PARTIAL] : table.below;
  byId("below").replaceChildren(...notes.map((text) => element("p", { className: "note" }, text)));
  byId("copy-csv").disabled = !(rows.length && cols.length);
}

function filter(key, values) {
  if (!state.hidden.has(key)) state.hidden.set(key, new Set());
  const hidden = state.hidden.get(key);
  const summary = element("summary");
  const describe = () => {
    const kept = values.filter((value) => !hidden.has(value)).length;
    summary.textContent = kept < values.length ? `${key}: ${kept} of ${values.length}` : key;
    summary.classList.toggle("active", kept < values.length);
  };
  const apply = () => {
    boxes.forEach((box, at) => (box.checked ? hidden.delete(values[at]) : hidden.add(values[at])));
    describe();
    drawTable();
  };
  const boxes = values.map((value) => element("input", { type: "checkbox", checked: !hidden.has(value), onchange: apply }));
  const setAll = (text, checked) => element("button", { onclick: () => (boxes.forEach((box) => (box.checked = checked)), apply()) }, text);
  const labels = boxes.map((box, at) => element("label", {}, box, ` ${values[at]}`));
  describe();
  return element("details", { name: "filter" }, summary, element("div", { className: "choices" }, setAll("All", true), setAll("None", false), labels));
}

function chooseMetric() {
  const table = current();
  const filters = [[table.rowKeys, table.rows], [table.colKeys, table.cols]].flatMap(([keys, axis]) =>
    keys.map((key, depth) => [key, [...new Set(axis.map((labels) => labels[depth]))]]),
  );
  byId("filters").replaceChildren(...filters.filter(([, values]) => values.length > 1).map((each) => filter(...each)));
  closePanels();
  drawTable();
}

function chooseSection() {
  Object.assign(state, { hidden: new Map(), sort: null });
  fillSelect(byId("metric"), section().tables.map((table) => table.title));
  chooseMetric();
}

/** The table is one stop for Tab, at the cell that was last visited. */
function moveTo(button) {
  grid.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
  button.tabIndex = 0;
  button.focus();
}

grid.onkeydown = (event) => {
  const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  if (!step) return;
  event.preventDefault();
  const cell = event.target.parentNode;
  const cells = grid.rows[cell.parentNode.rowIndex + step[0]]?.cells;
  const column = step[0] > 0 ? Math.max(cell.cellIndex, current().corner.length) : cell.cellIndex + step[1];
  const button = cells?.[column]?.querySelector("button");
  if (button) moveTo(button);
};

document.onkeydown = (event) => {
  if (event.key !== "Escape") return;
  const open = document.querySelector("details[open]");
  if (open) {
    open.open = false;
    open.firstChild.focus();
  } else if (state.opened?.isConnected) moveTo(state.opened);
};

document.onclick = (event) => {
  const open = document.querySelector("details[open]");
  if (open && !open.contains(event.target)) open.open = false;
};

// Every piece was escaped when the page was made.
function asCsv(table, rows, cols) {
  return `${table.csvHead}\n` + rows.flatMap((row) => cols.map((col) => cellAt(table, row, col).csv)).join("");
}

if (index.sections.length) {
  fillSelect(byId("section"), index.sections.map(({ name }) => name));
  byId("section").parentNode.hidden = index.sections.length < 2;
  byId("section").onchange = chooseSection;
  byId("metric").onchange = chooseMetric;
  byId("copy-latex").onclick = (event) => copy(current().latex, event.target);
  byId("copy-csv").onclick = (event) => copy(asCsv(current(), ...onShow(current())), event.target);
  chooseSection();
  byId("results").hidden = false;
  setTimeout(loadPlotly, 300);
}
