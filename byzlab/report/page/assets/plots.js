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
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    xaxis: axis("Round"),
  };
  await Plotly.react(node, traces, { ...common, ...layout }, { responsive: true, displayModeBar: false });
}

function empty(panel) {
  for (const node of panel.querySelectorAll(".js-plotly-plot")) Plotly.purge(node);
  panel.replaceChildren();
}

function plotCurves(node, runs, field) {
  const traces = runs.flatMap((run, at) => {
    if (!run.curves[field]) return [];
    const { x, y } = run.curves[field];
    const line = { color: index.colours[at % index.colours.length], width: 1.5 };
    return [{ x, y, line, name: plain(`seed ${run.seed}`), mode: x.length > 1 ? "lines" : "markers" }];
  });
  const { title } = runs.find((run) => run.curves[field]).curves[field];
  const layout = { yaxis: axis(title), showlegend: traces.length <= 10, hovermode: "x" };
  return plot(node, `${title} by round, for each seed`, traces, layout);
}

const clientsHeight = (clients) => Math.min(900, 70 + 18 * Math.max(clients.ids.length, 5));

/** Clients against rounds, coloured by `values`, or else by what became of each update. */
function plotClients(node, clients, name, values) {
  const attackers = new Set(clients.attackers);
  const y = clients.ids.map((id) => (attackers.has(id) ? `▲ ${id}` : `${id}`));
  const text = clients.outcomes.map((row, c) =>
    row.map((code, r) => {
      const [verdict, value] = [clients.verdicts?.[c][r], values?.[c][r]];
      const lines = [`Client ${clients.ids[c]} (${clients.roles[c]}), round ${clients.rounds[r]}`, index.outcomes[code][0]];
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
  const trace = { type: "heatmap", x: clients.rounds, y, text, hoverinfo: "text", xgap: gap(clients.rounds.length), ygap: gap(y.length), ...colours };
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

function plotNorms(node, clients, kind, values) {
  const others = [...new Set(clients.roles)].filter((role) => role !== "Honest");
  const traces = values.map((y, at) => {
    const role = clients.roles[at];
    const colour = role === "Honest" ? "#aaaaaa" : index.colours[(others.indexOf(role) + 1) % index.colours.length];
    return {
      x: clients.rounds, y, mode: "lines", connectgaps: true, line: { color: colour, width: 1 },
      name: plain(role), legendgroup: role, showlegend: role !== clients.roles[at - 1],
      text: `client ${clients.ids[at]}`, hoverinfo: "text+x+y",
    };
  });
  const title = { last: "Last update", short: "Short history", long: "Long history" }[kind] + ", L2 norm";
  return plot(node, `${title} by round, for each client`, traces, { yaxis: axis(title, { type: "log", tickformat: "~g", minorloglabels: "complete" }) });
}
