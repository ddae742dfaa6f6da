// Plotly is large, so it is unpacked only once the table is on show.
const loadPlotly = once(async () => {
  document.head.append(element("script", { textContent: await unpackText("plotly") }));
});

/** Plotly reads some HTML in its texts. */
const plain = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const axis = (title, more) => ({ title: { text: plain(title), standoff: 6 }, automargin: true, zeroline: false, ...more });

async function plot(node, label, traces, layout) {
  await loadPlotly();
  if (!node.isConnected) return;
  Object.assign(node, { role: "img", ariaLabel: label });
  const common = {
    height: 260,
    margin: { l: 50, r: 10, t: 30, b: 40 },
    font: { family: "system-ui, sans-serif", size: 12 },
    showlegend: false,
    xaxis: axis("Round"),
  };
  await Plotly.react(node, traces, { ...common, ...layout }, { responsive: true, displayModeBar: false });
}

function empty(panel) {
  for (const node of panel.querySelectorAll(".js-plotly-plot")) Plotly.purge(node);
  panel.replaceChildren();
}

const LOG = { type: "log", exponentformat: "power", minorloglabels: "complete", nticks: 4 };
const seedColour = (at) => index.colours[at % index.colours.length];

/** A diverged run ends at a cross: on its curve if it has a value there, or else on the top edge. */
function plotCurves(node, runs, field, isLog) {
  const [traces, shapes, annotations] = [[], [], []];
  const place = (round) => (isLog("x") ? Math.log10(round) : round); // as annotations take it
  runs.forEach((run, at) => {
    const { x = [], y = [] } = run.curves[field] ?? {};
    const [color, name, end] = [seedColour(at), plain(`seed ${run.seed}`), run.divergedAt];
    if (x.length) traces.push({ x, y, name, line: { color, width: 1.5 }, mode: x.length > 1 ? "lines" : "markers" });
    if (!end) return;
    shapes.push({ type: "line", x0: end, x1: end, yref: "paper", y0: 0, y1: 1, line: { color, width: 1, dash: "dot" } });
    const cross = { name: `${name} diverged`, mode: "markers", marker: { color, symbol: "x", size: 10 }, cliponaxis: false };
    if (x.at(-1) === end) traces.push({ x: [end], y: y.slice(-1), ...cross });
    else annotations.push({ text: "✕", x: place(end), yref: "paper", y: 1, yanchor: "middle", showarrow: false, font: { color, size: 16 } });
  });
  const note = (text, more) => annotations.push({ text, xref: "paper", yref: "paper", y: 1, yanchor: "bottom", yshift: 8, showarrow: false, ...more });
  if (shapes.length) note("✕ diverged", { x: 1, xanchor: "right" });
  // A logarithmic axis would drop such values.
  const isPositive = traces.every(({ y }) => y.every((value) => value > 0));
  if (isLog("y") && !isPositive) note("linear: some are ≤ 0", { x: 0, xanchor: "left" });
  const { title } = runs.find((run) => run.curves[field]).curves[field];
  const axes = { xaxis: axis("Round", isLog("x") && LOG), yaxis: axis(title, isLog("y") && isPositive && LOG) };
  return plot(node, `${title} by round, for each seed`, traces, { ...axes, shapes, annotations, hovermode: "x" });
}

const clientsHeight = (clients) => Math.min(900, 70 + 18 * Math.max(clients.ids.length, 5));

const middles = (clients) => clients.rounds.map((first) => first + (clients.span - 1) / 2);

/** Clients against rounds, coloured by `values`, or else by what became of each update. */
function plotClients(node, clients, name, values) {
  const attackers = new Set(clients.attackers);
  const y = clients.ids.map((id) => (attackers.has(id) ? `▲ ${id}` : `${id}`));
  const text = clients.outcomes.map((row, c) =>
    row.map((code, r) => {
      const [verdict, value] = [clients.verdicts?.[c][r], values?.[c][r]];
      const [first, last] = [clients.rounds[r], Math.min(clients.rounds[r] + clients.span - 1, clients.of.rounds)];
      const counted = clients.counts && Object.entries(clients.counts[c][r]).map(([kind, count]) => `${index.outcomes[kind][0]}: ${count}`);
      const when = first < last ? `rounds ${first}–${last}` : `round ${first}`;
      const lines = [`Client ${clients.ids[c]} (${clients.roles[c]}), ${when}`, ...(counted ?? [index.outcomes[code][0]])];
      if (verdict) lines.push(`verdict: ${verdict}`);
      if (value != null) lines.push(`${name}: ${value}`);
      return lines.map(plain).join("<br>");
    }),
  );
  const kinds = index.outcomes.length;
  const steps = index.outcomes.flatMap(([, colour], at) => [[at / kinds, colour], [(at + 1) / kinds, colour]]);
  const colours = values
    ? { z: values, colorscale: "Viridis", colorbar: { thickness: 12, outlinewidth: 0 } }
    : { z: clients.outcomes, colorscale: steps, zmin: -0.5, zmax: kinds - 0.5, showscale: false };
  const gap = (count) => (count <= 100 ? 1 : 0);
  const trace = { type: "heatmap", x: middles(clients), y, text, hoverinfo: "text", xgap: gap(clients.rounds.length), ygap: gap(y.length), ...colours };
  const starts = clients.roles.flatMap((role, at) => (role === clients.roles[at - 1] ? [] : [at]));
  return plot(node, `${name} by client and round`, [trace], {
    height: clientsHeight(clients),
    margin: { l: 50, r: 10, t: 10, b: 40 },
    xaxis: axis("Round", { showgrid: false }),
    yaxis: axis("Client", { type: "category", autorange: "reversed", showgrid: false }),
    shapes: starts.slice(1).map((at) => ({ type: "line", xref: "paper", x0: 0, x1: 1, y0: at - 0.5, y1: at - 0.5, line: { width: 2, color: "black" } })),
    annotations: starts.map((at) => ({ text: plain(clients.roles[at]), xref: "paper", x: 0, y: at - 0.5, xanchor: "left", yanchor: "top", showarrow: false, bgcolor: "#ffffffcc", borderpad: 0 })),
  });
}

function roleColour(clients, role) {
  const others = [...new Set(clients.roles)].filter((each) => each !== "Honest");
  return role === "Honest" ? "#aaaaaa" : index.colours[(others.indexOf(role) + 1) % index.colours.length];
}

function plotNorms(node, clients, kind, values) {
  const traces = values.map((y, at) => ({
    x: middles(clients), y, mode: "lines", connectgaps: true, line: { color: roleColour(clients, clients.roles[at]), width: 1 },
    text: `client ${clients.ids[at]}`, hoverinfo: "text+x+y",
  }));
  const title = { last: "Last update", short: "Short history", long: "Long history" }[kind] + ", L2 norm";
  return plot(node, `${title} by round, for each client`, traces, { yaxis: axis(title, LOG) });
}

const GRAPH_HEIGHT = 460;

/** A gossip run's nodes, coloured by their own scores. */
function plotGraph(node, graph) {
  const [attackers, red] = [new Set(graph.attackers), index.colours[1]];
  const at = (ids) => ({ x: ids.map((id) => graph.places[id]?.[0] ?? null), y: ids.map((id) => graph.places[id]?.[1] ?? null) });
  const name = (id) => plain(`Node ${id}${graph.names ? ` (${graph.names[id]})` : ""}`);
  const edges = (isHostile, color) => {
    const chosen = graph.edges.filter((ends) => ends.some((id) => attackers.has(id)) === isHostile);
    return { ...at(chosen.flatMap((ends) => [...ends, null])), mode: "lines", line: { color, width: 0.7 }, hoverinfo: "skip" };
  };
  const size = Math.max(5, Math.min(22, 130 / Math.sqrt(graph.places.length)));
  const dots = { mode: graph.places.length <= 40 ? "markers+text" : "markers", textposition: "top center", hoverinfo: "text", cliponaxis: false };
  const colorbar = { thickness: 12, outlinewidth: 0, title: { text: plain(graph.title), side: "right" } };
  const honest = {
    ...at(graph.scores.map(([id]) => id)), ...dots,
    text: graph.scores.map(([, score]) => score?.toPrecision(3)),
    hovertext: graph.scores.map(([id, score]) => `${name(id)}: ${score}<br>attacking neighbours: ${graph.trueF[id]}, told f = ${graph.declaredF[id]}`),
    marker: { size, color: graph.scores.map(([, score]) => score), colorscale: "Viridis", cmin: graph.range[0], cmax: graph.range[1], colorbar, opacity: 1 },
  };
  const hostile = { ...at(graph.attackers), ...dots, hovertext: graph.attackers.map((id) => `${name(id)}: attacker`), marker: { size, color: red, symbol: "triangle-up" } };
  const layout = { height: GRAPH_HEIGHT, margin: { l: 20, r: 10, t: 20, b: 10 }, xaxis: { visible: false }, yaxis: { visible: false }, hovermode: "closest" };
  return plot(node, `${graph.title} at each node of the graph`, [edges(false, "#bbbbbb"), edges(true, red), honest, hostile], layout);
}
