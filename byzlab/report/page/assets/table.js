const PARTIAL = "Bold, tests, worst cases and ranks also count rows and columns that are left out.";
const cellAt = (table, row, col) => table.cells[row * table.cols.length + col];
const isPartial = (table, rows, cols) => rows.length * cols.length < table.cells.length;

const grid = byId("table");
const section = () => index.sections[byId("section").selectedIndex];
const current = () => section().tables[byId("metric").selectedIndex];
const collator = new Intl.Collator("en", { numeric: true });
const nameOf = (...labels) => labels.flat().join(" · ");
const label = (text) => element("span", { className: "label" }, text.split(/(?<=_)/).flatMap((part) => [part, element("wbr")]));
const openedButton = () => grid.querySelector(".open button");

function passing(keys, axis) {
  return [...axis.keys()].filter((at) => keys.every((key, depth) => !state.hidden.has(`${key}=${axis[at][depth]}`)));
}

/** The numbers of the rows and columns on show, in their order. */
function onShow(table) {
  const [rows, cols] = [passing(table.corner, table.stubs), passing(table.colKeys, table.cols)];
  const sign = state.isReversed ? -1 : 1;
  const stub = table.corner.indexOf(state.sort);
  const col = table.cols.findIndex((labels) => nameOf(labels) === state.sort);
  if (stub >= 0) {
    rows.sort((a, b) => {
      const [x, y] = [table.stubs[a][stub], table.stubs[b][stub]];
      return sign * (x - y || collator.compare(x, y));
    });
  } else if (col >= 0) {
    rows.sort((a, b) => {
      const [x, y] = [cellAt(table, a, col).merit, cellAt(table, b, col).merit];
      return x && y ? sign * (y[0] - x[0] || y[1] - x[1]) : !x - !y;
    });
  }
  return [rows, cols];
}

/** One click sorts the best first, a second the worst, and a third restores the order. */
function heading(text, name, className, startsHigh) {
  const isSorted = state.sort === name;
  const onclick = () => {
    const place = cell.cellIndex;
    Object.assign(state, { sort: isSorted && state.isReversed ? null : name, isReversed: isSorted && !state.isReversed });
    writeState();
    drawTable();
    moveTo(grid.rows[0].cells[place].firstChild);
  };
  const cell = element("th", { scope: "col", className }, element("button", { onclick, tabIndex: -1 }, label(text)));
  if (isSorted) cell.ariaSort = startsHigh === state.isReversed ? "ascending" : "descending";
  return cell;
}

function body(table, row, col) {
  const cell = cellAt(table, row, col);
  const name = nameOf(table.stubs[row], table.cols[col]);
  const onclick = ({ currentTarget }) => {
    moveTo(currentTarget);
    if (!cell.runs.length) return;
    openedButton()?.parentNode.classList.remove("open");
    currentTarget.parentNode.classList.add("open");
    state.cell = name;
    writeState();
    showCell(table, row, col, true);
  };
  const button = element("button", { onclick, tabIndex: -1, title: cell.why, ariaDisabled: String(!cell.runs.length) }, cell.text);
  const node = element("td", {}, button);
  node.classList.toggle("best", cell.bold);
  node.classList.toggle("open", name === state.cell);
  return node;
}

function showCell(table, row, col, isAsked) {
  const cell = cellAt(table, row, col);
  const place = nameOf([...table.stubs[row], ...table.heads[col]].filter(Boolean));
  return openCell(`${place}: ${cell.why && cell.text === "–" ? "does not apply" : cell.text}`, cell.runs, table, isAsked);
}

function drawTable() {
  const table = current();
  const [rows, cols] = onShow(table);
  const heads = [
    ...table.corner.map((text) => heading(text, text, "stub", false)),
    ...cols.map((col) => heading(table.heads[col].filter(Boolean).join("\n"), nameOf(table.cols[col]), "", table.signs[col] > 0)),
  ];
  const lines = rows.map((row) =>
    element("tr", {}, table.stubs[row].map((text) => element("th", { scope: "row", className: "stub" }, label(text))), cols.map((col) => body(table, row, col))),
  );
  grid.style.setProperty("--stubs", table.corner.length);
  grid.replaceChildren(element("thead", {}, element("tr", {}, heads)), element("tbody", {}, lines));
  grid.querySelector("button")?.setAttribute("tabindex", 0);
  byId("caption").textContent = table.caption;
  const notes = isPartial(table, rows, cols) ? [...table.below, PARTIAL] : table.below;
  byId("below").replaceChildren(...notes.map((text) => element("p", { className: "note" }, text)));
  byId("copy-csv").disabled = !(rows.length && cols.length);
}

function filter(key, values) {
  const isHidden = (value) => state.hidden.has(`${key}=${value}`);
  const summary = element("summary");
  const describe = () => {
    const kept = values.filter((value) => !isHidden(value)).length;
    summary.textContent = kept < values.length ? `${key}: ${kept} of ${values.length}` : key;
    summary.classList.toggle("active", kept < values.length);
  };
  const apply = () => {
    boxes.forEach((box, at) => state.hidden[box.checked ? "delete" : "add"](`${key}=${values[at]}`));
    writeState();
    describe();
    drawTable();
  };
  const boxes = values.map((value) => element("input", { type: "checkbox", checked: !isHidden(value), onchange: apply }));
  const setAll = (text, checked) => element("button", { onclick: () => (boxes.forEach((box) => (box.checked = checked)), apply()) }, text);
  const labels = boxes.map((box, at) => element("label", {}, box, ` ${values[at]}`));
  describe();
  return element("details", { name: "filter" }, summary, element("div", { className: "choices" }, setAll("All", true), setAll("None", false), labels));
}

function showState() {
  const choose = (id, names, name) => fillSelect(byId(id), names, Math.max(0, names.indexOf(name)));
  choose("section", index.sections.map(({ name }) => name), state.table);
  choose("metric", section().tables.map(({ title }) => title), state.metric);
  const table = current();
  const filters = [[table.corner, table.stubs], [table.colKeys, table.cols]].flatMap(([keys, axis]) =>
    keys.map((key, depth) => [key, [...new Set(axis.map((labels) => labels[depth]))]]),
  );
  // A filter with one value is shown only while it hides that value.
  const isUseful = ([key, values]) => values.length > 1 || state.hidden.has(`${key}=${values[0]}`);
  byId("filters").replaceChildren(...filters.filter(isUseful).map((each) => filter(...each)));
  closePanels();
  drawTable();
  const opened = table.stubs.flatMap((stub) => table.cols.map((labels) => nameOf(stub, labels))).indexOf(state.cell);
  if (table.cells[opened]?.runs.length) showCell(table, Math.floor(opened / table.cols.length), opened % table.cols.length, false);
}

function change(choices) {
  Object.assign(state, choices);
  writeState();
  showState();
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
  } else if (state.cell !== null) {
    const button = openedButton() ?? grid.querySelector("[tabindex='0']"); // A filter may have hidden it.
    if (button) moveTo(button);
  }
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
  byId("section").parentNode.hidden = index.sections.length < 2;
  byId("section").onchange = () => change({ table: section().name, metric: null, hidden: new Set(), sort: null, isReversed: false, cell: null });
  byId("metric").onchange = () => change({ metric: current().title });
  byId("copy-latex").onclick = (event) => copy(current().latex, event.target);
  byId("copy-csv").onclick = (event) => copy(asCsv(current(), ...onShow(current())), event.target);
  window.onhashchange = () => (readState(), showState());
  window.onhashchange();
  byId("results").hidden = false;
  setTimeout(loadPlotly, 300);
}
