// The rows and columns on show, as text. Every piece was escaped when the page was made.
const PARTIAL = "Bold, tests, worst cases and ranks also count rows and columns that are left out.";

const cellAt = (table, row, col) => table.cells[row * table.cols.length + col];
const isPartial = (table, rows, cols) => rows.length * cols.length < table.cells.length;

function asCsv(table, rows, cols) {
  return `${table.csvHead}\n` + rows.flatMap((row) => cols.map((col) => cellAt(table, row, col).csv)).join("");
}

function latexHeads({ corner, heads }, cols) {
  const lines = [];
  for (let depth = 1; depth < heads[0].length; depth++) {
    const spans = [];
    cols.forEach((col, at) => {
      const outer = JSON.stringify(heads[col].slice(0, depth));
      if (spans.at(-1)?.outer !== outer) spans.push({ outer, text: heads[col][depth - 1], first: corner.length + at + 1, count: 0 });
      spans.at(-1).count++;
    });
    lines.push([...corner.map(() => ""), ...spans.map((span) => `\\multicolumn{${span.count}}{c}{${span.text}}`)].join(" & ") + " \\\\");
    lines.push(spans.filter((span) => span.text).map((span) => `\\cmidrule(lr){${span.first}-${span.first + span.count - 1}}`).join(""));
  }
  return [...lines, [...corner, ...cols.map((col) => heads[col].at(-1))].join(" & ") + " \\\\"];
}

function asLatex(table, rows, cols) {
  const { before, after, corner, stubs } = table.latex;
  const body = rows.map((row) => [...stubs[row], ...cols.map((col) => cellAt(table, row, col).latex)].join(" & ") + " \\\\");
  return [
    isPartial(table, rows, cols) ? before.replace("}\n\\label", ` ${PARTIAL}}\n\\label`) : before,
    `\\begin{tabular}{${"l".repeat(corner.length)}${"c".repeat(cols.length)}}`,
    ...["\\toprule", ...latexHeads(table.latex, cols), "\\midrule", ...body, "\\bottomrule"],
    `\\end{tabular}${after}`,
  ].join("\n");
}
