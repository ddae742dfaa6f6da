"""Whole figures, panels and legend included, as the command saves them."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from textwrap import fill

from matplotlib.figure import Figure

from byzlab.errors import InputError
from byzlab.report.figures import clients, graphs
from byzlab.report.figures.certificates import certificate_chart
from byzlab.report.figures.lifespans import lifespan_chart
from byzlab.report.figures.lines import (
    SHARE_KEYS,
    Chart,
    curve_chart,
    draw_chart,
    legend_for,
    set_scales,
    share_chart,
    styles_for,
)
from byzlab.report.figures.matrix import draw_heatmap, heatmap_size
from byzlab.report.figures.style import COLUMN, PAGE, add_legend, legend_height, paper_style, plain
from byzlab.report.grouping import methods_among, split
from byzlab.report.keys import Labels
from byzlab.report.reading import Run
from byzlab.report.tables import Table

_MOST_PANELS, _MOST_LINES, _MOST_CELLS = 40, 36, 2000


@paper_style()
def save(figure: Figure, folder: Path, name: str) -> list[Path]:
    paths = [folder / f"{name}.pdf", folder / f"{name}.png"]
    figure.savefig(paths[0], metadata={"CreationDate": None})  # The same runs give the same bytes.
    figure.set_layout_engine("none")  # The layout is slow, and is already done.
    figure.savefig(paths[1])
    return paths


@paper_style()
def table_figure(kind: str, shown: Table, runs: Sequence[Run], baselines: Sequence[Run]) -> Figure:
    """A figure of the runs behind a table: its methods are the lines, its conditions the panels."""
    if kind == "heatmap":
        _check_count(len(shown.cells), _MOST_CELLS, "cells")
        figure = Figure(figsize=heatmap_size(shown))
        draw_heatmap(figure.subplots(), shown)
        return figure
    keys = [key for key in shown.row_keys + shown.col_keys if key != "metric"]
    if kind == "attacker_share":  # A scenario's parameters set its share of attackers.
        keys = [key for key in keys if key not in SHARE_KEYS and not key.startswith("scenario.")]
        keys = [k for k in keys if shown.cases.owner(k) or not shown.cases.sets(k, "num_byzantine")]
    methods = methods_among(shown.row_keys, shown.col_keys, shown.cases)
    lines = [key for key in methods if key in keys]
    panel_keys = [key for key in keys if key not in lines]
    panels = split(runs, panel_keys)
    _check_count(len(panels), _MOST_PANELS, "panels")
    _check_count(len(split(runs, lines)), _MOST_LINES, "lines")
    metric, charts = shown.metrics[0], {}
    for labels in shown.cases.ordered(panel_keys, panels, shown.spec.where):
        if kind == "curves":
            field = metric.traced.removeprefix("best_")
            spec = shown.spec
            charts[labels] = curve_chart(panels[labels], lines, field, spec.x, spec.labels)
        elif kind == "certificate":
            charts[labels] = certificate_chart(panels[labels], lines)
        elif kind == "lifespan":
            charts[labels] = lifespan_chart(panels[labels], lines, shown.spec.labels)
        else:
            charts[labels] = share_chart(panels[labels], lines, metric, baselines)
    return _panels(charts, runs, lines, panel_keys, shown)


@paper_style()
def run_figure(kind: str, run: Run) -> Figure:
    if kind == "norms":
        figure = Figure(figsize=(PAGE, 2.1))
        for ax, norm in zip(figure.subplots(1, 3), clients.NORMS, strict=True):
            legend = clients.draw_norms(ax, clients.one_run([run], None), norm)
        add_legend(figure, legend, PAGE)
        return figure
    if kind == "graph":
        figure = Figure(figsize=graphs.GRAPH_SIZE)
        graphs.graph([run], ax=figure.subplots())
        return figure
    sizes = {"verdicts": clients.TIMELINE_SIZE, "confusion": clients.CONFUSION_SIZE}
    figure = Figure(figsize=sizes.get(kind, (COLUMN, 2.0)))
    draw: Callable[..., object] = getattr(clients, kind)
    draw([run], ax=figure.subplots())
    return figure


def _panels(
    charts: Mapping[Labels, Chart],
    runs: Sequence[Run],
    lines: Sequence[str],
    panel_keys: Sequence[str],
    shown: Table,
) -> Figure:
    styles = styles_for(list(charts.values()), runs, lines, shown.spec.where, shown.spec.emphasise)
    charts = {labels: chart for labels, chart in charts.items() if chart.lines}
    legend = legend_for(list(charts.values()), styles, _phrases(shown, runs, lines))
    titles = _phrases(shown, runs, panel_keys)
    down = math.ceil(len(charts) / (4 if len(charts) <= 16 else 5))
    across = math.ceil(len(charts) / down)
    width = COLUMN if across == 1 else PAGE
    panel_height = 2.0 if across < 3 else 1.55 if across < 5 else 1.25
    figure = Figure(figsize=(width, 0.25 + legend_height(legend, width) + down * panel_height))
    first = None
    for number, (labels, chart) in enumerate(charts.items()):
        ax = figure.add_subplot(down, across, number + 1, sharey=first)
        first = first or ax
        set_scales(ax, charts.values(), shown.spec.log)
        draw_chart(ax, chart, styles)
        ax.set_title(plain(fill(titles[labels], int(16 * width / across))))
        if len(charts) > 1:
            ax.set(xlabel="", ylabel="")
            ax.tick_params(which="both", labelleft=number % across == 0)
            figure.supxlabel(plain(chart.x_title))
            figure.supylabel(plain(chart.y_title))
    add_legend(figure, legend, width)
    return figure


def _phrases(shown: Table, runs: Sequence[Run], keys: Sequence[str]) -> dict[Labels, str]:
    places = list(split(runs, keys))
    return dict(zip(places, shown.headings(keys, places, paper=True).phrases(), strict=True))


def _check_count(count: int, most: int, things: str) -> None:
    if count > most:
        raise InputError(f"{count} {things} are more than the {most} that fit: narrow with --where")
