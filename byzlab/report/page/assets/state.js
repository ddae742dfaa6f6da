// What the reader has chosen. It is kept in the page's address, so it survives a reload.
const state = {};

/** An address may be damaged or be for an earlier report, so names are only looked up. */
function readState() {
  const given = new URLSearchParams(location.hash.slice(1));
  Object.assign(state, {
    table: given.get("table"),
    metric: given.get("metric"),
    hidden: new Set(given.getAll("hide")), // each as `key=value`
    sort: given.get("sort"), // a heading
    isReversed: given.has("reversed"),
    cell: given.get("cell"), // whose runs are on show
    log: given.get("log"), // the curves' axes; null: as the report's figures have them
  });
}

function writeState() {
  const { table, metric, sort, cell, log } = state;
  const pairs = Object.entries({ table, metric, sort, reversed: state.isReversed ? 1 : null, cell, log });
  const hidden = [...state.hidden].map((each) => ["hide", each]);
  history.replaceState(null, "", `#${new URLSearchParams([...pairs.filter(([, value]) => value !== null), ...hidden])}`);
}
