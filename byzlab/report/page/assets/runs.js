let latestOpening = 0; // Unpacking takes time, in which the reader may choose something else.

async function readRun(number) {
  const block = await unpack(`runs-${Math.floor(number / index.perBlock)}`);
  return { number, ...block[number % index.perBlock] };
}

function show(panel, ...children) {
  empty(panel);
  panel.append(...children.flat());
  panel.hidden = false;
}

function enter(panel) {
  panel.focus({ preventScroll: true });
  panel.scrollIntoView({ block: "start" });
}

function closePanels() {
  latestOpening++;
  for (const panel of [byId("cell"), byId("run")]) {
    empty(panel);
    panel.hidden = true;
  }
}

const facts = (pairs) => element("dl", {}, pairs.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));

/** Each name stays with its swatch when the line breaks. */
function legendOf(entries) {
  const entry = ([name, colour]) => element("span", {}, element("span", { className: "key", style: `background: ${colour}` }), name);
  return element("span", { className: "legend note" }, entries.map(entry));
}

const seedLegend = (runs) => legendOf(runs.length > index.colours.length ? [] : runs.map((run, at) => [`seed ${run.seed}`, seedColour(at)]));

function seedTable(runs) {
  const titles = [...new Set(runs.flatMap((run) => run.results.map(([title]) => title)))];
  const heads = ["Run", "Status", ...titles].map((text, at) =>
    element("th", { scope: "col", className: at ? "" : "stub", style: "white-space: normal" }, text),
  );
  const rows = runs.map((run) => {
    const open = element("button", { className: "action", onclick: () => openRun(run, true) }, `seed ${run.seed}`);
    const results = new Map(run.results);
    const texts = [run.status, ...titles.map((title) => results.get(title) ?? "–")];
    return element("tr", {}, element("th", { scope: "row", style: "padding: 2px 0" }, open), texts.map((text) => element("td", { className: "plain" }, text)));
  });
  const table = element("table", {}, element("thead", {}, element("tr", {}, heads)), element("tbody", {}, rows));
  return element("div", { className: "scroll" }, table);
}

async function openCell(title, numbers, table, isAsked) {
  const opening = ++latestOpening;
  const runs = (await Promise.all(numbers.map(readRun))).sort((a, b) => a.seed - b.seed);
  if (opening !== latestOpening) return;
  const logged = [...new Set(runs.flatMap((run) => Object.keys(run.curves)))];
  const fields = [...new Set([table.field, "accuracy", "attack_success", ...logged])].filter((name) => logged.includes(name)).slice(0, 3);
  const nodes = fields.map(() => element("div", { style: "height: 260px" }));
  const isLog = (axis) => (state.log ?? table.log).includes(axis);
  const draw = () => Promise.all(fields.map((name, at) => plotCurves(nodes[at], runs, name, isLog)));
  const onchange = () => {
    state.log = boxes.map((box) => (box.checked ? box.value : "")).join("");
    writeState();
    draw();
  };
  const boxes = ["x", "y"].map((value) => element("input", { type: "checkbox", value, checked: isLog(value), onchange }));
  const warnings = (run) => [...(run.divergedAt ? [`diverged in round ${run.divergedAt}`] : []), ...run.warnings];
  const settings = runs[0].settings.join("  ");
  show(
    byId("cell"),
    element("h2", {}, title),
    runs.flatMap((run) => warnings(run).map((text) => element("p", { className: "warning" }, `⚠ seed ${run.seed}: ${text}`))),
    settings ? facts([["Differs from the rest in", element("pre", {}, settings)]]) : [],
    element("div", { className: "controls", hidden: !fields.length }, boxes.map((box) => element("label", {}, box, ` Log ${box.value}`)), seedLegend(runs)),
    element("div", { className: "plots" }, nodes),
    seedTable(runs),
  );
  await openRun(runs[0], false);
  if (isAsked) enter(byId("cell"));
  await draw();
}

async function openRun(run, isAsked) {
  const panel = byId("run");
  const opening = latestOpening;
  const clients = run.noClients ? null : await unpack(`clients-${run.number}`);
  if (opening !== latestOpening) return;
  const command = [element("pre", {}, run.command), element("button", { className: "action", onclick: (event) => copy(run.command, event.target) }, "Copy command")];
  show(panel, element("h2", {}, `Seed ${run.seed}`), facts([["Folder", element("pre", {}, run.folder)], ["Repeat with", command]]));
  if (clients) (clients.edges ? showGraph : showClients)(panel, clients);
  else panel.append(element("p", { className: "note" }, run.noClients));
  if (isAsked) enter(panel);
}

function showGraph(panel, graph) {
  const node = element("div", { id: "graph", style: `height: ${GRAPH_HEIGHT}px; max-width: 640px` });
  const marks = graph.attackers.length ? "▲ marks the attackers." : "No node is an attacker.";
  panel.append(node, element("p", { className: "note" }, `${marks} ${graph.note}`));
  plotGraph(node, graph);
}

function showClients(panel, clients) {
  const layers = [["verdict", null], ...clients.layers];
  const present = new Set(clients.outcomes.flat());
  const legend = legendOf(index.outcomes.filter((_, code) => present.has(code)));
  // With less than a pixel for each column, the browser would drop some.
  const grid = element("div", { id: "clients", style: `height: ${clientsHeight(clients)}px; min-width: ${clients.rounds.length + 160}px` });
  const draw = () => {
    legend.hidden = select.selectedIndex > 0;
    plotClients(grid, clients, ...layers[select.selectedIndex]);
  };
  const select = element("select", { id: "layer", onchange: draw });
  fillSelect(select, layers.map(([name]) => name));
  const notes = [clients.attackers.length ? "▲ marks the true attackers." : "No client is an attacker."];
  if (clients.ids.length < clients.of.clients) notes.push(`${clients.ids.length} of ${clients.of.clients} clients are shown.`);
  if (clients.span > 1) notes.push(`Each column merges ${clients.span} rounds, and shows their gravest outcome, or the value furthest from its round's median.`);
  if (!clients.norms.length) notes.push("For the history norms, run it with log.norms=true.");
  const norms = clients.norms.map(() => element("div", { style: "height: 260px" }));
  panel.append(
    element("div", { className: "controls" }, element("label", {}, "Clients by round: ", select), legend),
    element("div", { className: "wide" }, grid),
    element("p", { className: "note" }, notes.join(" ")),
    norms.length ? legendOf([...new Set(clients.roles)].map((role) => [role, roleColour(clients, role)])) : "",
    element("div", { id: "norms", className: "plots" }, norms),
  );
  draw();
  clients.norms.forEach(([kind, values], at) => plotNorms(norms[at], clients, kind, values));
}
