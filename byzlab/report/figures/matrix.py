"""A table as a heat map."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from textwrap import wrap

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LogNorm, Normalize, SymLogNorm

from byzlab.errors import InputError
from byzlab.report.cells import MARK_MEANINGS, Cell
from byzlab.report.figures.scales import log_axes, log_scale
from byzlab.report.figures.style import COLUMN, PAGE, canvas, emphasised, plain
from byzlab.report.keys import Where
from byzlab.report.loading import Source
from byzlab.report.tables import Table, table
from byzlab.report.worst_cases import WORST

_CELL_WIDTH, _CELL_HEIGHT, _CHARACTER = 0.3, 0.2, 0.055  # inches
_ILLEGAL = "\N{MULTIPLICATION SIGN}"
_ABSENCES = {
    "missing": "–",
    "illegal": _ILLEGAL,
    "diverged": "div.",
    "not reached": "never",
    "failed": "fail",
}


def heatmap(
    source: Source,
    rows: str | Sequence[str] = "aggregator",
    cols: str | Sequence[str] = "attack",
    metric: str | None = None,
    *,
    where: Where | None = None,
    labels: Mapping[str, str] | None = None,
    log: str | Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """The table's means, with the worst case. Brighter is better."""
    shown = table(source, rows, cols, metric, where=where, labels=labels)
    shown = replace(shown, spec=shown.spec.model_copy(update={"log": log_axes(log)}))
    with canvas(ax, heatmap_size(shown)) as axes:
        draw_heatmap(axes, shown)
    return axes


def heatmap_size(shown: Table) -> tuple[float, float]:
    rows, cols = _tick_labels(shown)
    width = 0.6 + _CHARACTER * max(map(len, rows)) + _CELL_WIDTH * len(cols)
    height = 0.3 + 0.6 * _CHARACTER * max(map(len, cols)) + _CELL_HEIGHT * len(rows)
    height += 0.11 * len(_footnotes(shown))
    return (COLUMN if width <= COLUMN else max(width, min(1.3 * width, PAGE))), max(height, 1.6)


def draw_heatmap(ax: Axes, shown: Table) -> None:
    if len(shown.metrics) > 1:
        raise InputError("a heat map shows one metric")
    metric = shown.metrics[0]
    cells = [[shown.cells[row, col] for col in shown.cols] for row in shown.rows]
    means = np.array([[cell.mean for cell in row] for row in cells], dtype=float)
    if np.isnan(means).all():
        raise InputError("nothing to draw: no cell has a number")
    colours = colormaps["viridis" if metric.sign >= 0 else "viridis_r"].with_extremes(bad="0.92")
    scale = Normalize(0, 100) if metric.scale == 100 else Normalize()
    if "y" in shown.spec.log:
        name, settings = log_scale([means])
        scale = LogNorm() if name == "log" else SymLogNorm(**settings)
    edges = [np.arange(size + 1) - 0.5 for size in reversed(means.shape)]
    mesh = ax.pcolormesh(*edges, means, cmap=colours, norm=scale, edgecolor="white", linewidth=0.4)
    for y, x in np.ndindex(means.shape):
        cell = cells[y][x]
        ax.text(
            x,
            y,
            _text(cell),
            color=ink_on(colours, float(np.ma.filled(scale(means[y, x]), np.nan))),
            fontweight="bold" if cell.best else "normal",
            fontsize=7,
            ha="center",
            va="center_baseline",
        )
    worst = np.array([[shown.attack_at(r, c) == WORST for c in shown.cols] for r in shown.rows])
    for side, rule in ((worst[0], ax.axvline), (worst[:, 0], ax.axhline)):
        for place in np.flatnonzero(np.diff(side)):
            rule(place + 0.5, color="white", linewidth=2.5)
    rows, cols = _tick_labels(shown)
    ax.set_yticks(range(len(rows)), rows)
    ax.set_xticks(range(len(cols)), cols, rotation=35, ha="right", rotation_mode="anchor")
    heavy = emphasised([*shown.rows, *shown.cols], shown.spec.emphasise)
    ticks = zip(ax.get_yticklabels() + ax.get_xticklabels(), shown.rows + shown.cols, strict=True)
    for text, at in ticks:
        text.set_fontweight("bold" if at in heavy else "normal")
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    if notes := _footnotes(shown):
        ax.set_xlabel("\n".join(notes), loc="left", fontsize=6, multialignment="left")
    bar = ax.figure.colorbar(mesh, ax=ax, pad=0.02, aspect=max(12, 1.5 * len(rows)))
    bar.set_label(plain(metric.title.replace(", ", ",\n").replace(" at the", "\nat the")))
    bar.outline.set_visible(False)


def ink_on(colours: Colormap, level: float) -> str:
    """Black or white, whichever can be read on that colour."""
    return "black" if np.dot(colours(level)[:3], (0.3, 0.59, 0.11)) > 0.5 else "white"


def _footnotes(shown: Table) -> list[str]:
    marks = "".join(cell.marks for cell in shown.cells.values())
    notes = [f"{mark} {text}" for mark, text in MARK_MEANINGS.items() if mark in marks]
    if meaning := shown.why_illegal()[0]:
        notes.append(f"{_ILLEGAL} {meaning}")
    return [plain(line) for note in notes for line in wrap(note, 60)]


def _text(cell: Cell) -> str:
    if cell.mean is None:
        return _ABSENCES.get(cell.status, cell.status)
    return cell.metric.format(cell.mean) + cell.marks


def _tick_labels(shown: Table) -> tuple[list[str], list[str]]:
    down = shown.headings(shown.row_keys, shown.rows, paper=True)
    across = shown.headings(shown.col_keys, shown.cols, paper=True)
    return list(map(plain, down.phrases())), list(map(plain, across.phrases()))
