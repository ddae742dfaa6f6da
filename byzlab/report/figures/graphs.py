"""The graph of a gossip run, with each honest node's score and the attackers marked."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from byzlab.report.figures.clients import one_run
from byzlab.report.figures.matrix import ink_on
from byzlab.report.figures.style import COLUMN, GREY, add_legend, canvas, plain
from byzlab.report.graph import drawing_of
from byzlab.report.keys import Where
from byzlab.report.loading import Source
from byzlab.report.palette import COLOURS

GRAPH_SIZE = (COLUMN, 2.8)
_LABELLED_NODES = 40


def graph(source: Source, *, where: Where | None = None, ax: Axes | None = None) -> Axes:
    """Each honest node's final score, by its colour and, in a small graph, as a number."""
    drawing = drawing_of(one_run(source, where))
    places, attackers, colours = drawing.places, drawing.attackers, colormaps["viridis"]
    honest, scores = list(drawing.scores), list(drawing.scores.values())
    is_labelled, red = len(places) <= _LABELLED_NODES, COLOURS[1]
    area = min(190, 4500 / len(places)) if is_labelled else max(3, 2000 / len(places))
    with canvas(ax, GRAPH_SIZE) as axes:
        is_hostile = np.isin(drawing.edges, attackers).reshape(-1, 2).any(axis=1)
        inks = [red if hostile else GREY for hostile in is_hostile]
        lines = [places[list(edge)] for edge in drawing.edges]
        width = 0.5 if is_labelled else 0.2
        axes.add_collection(LineCollection(lines, colors=inks, linewidths=width, zorder=1))
        dots = axes.scatter(*places[honest].T, area, scores, cmap=colours, linewidths=0, zorder=2)
        dots.set_clim(*drawing.colour_range)
        axes.scatter(*places[attackers].T, area * 0.7, red, marker="^", linewidths=0, zorder=3)
        beside = axes.inset_axes((1.02, 0.05, 0.04, 0.9))
        axes.figure.colorbar(dots, cax=beside, label=plain(drawing.metric.title))
        for node, score in drawing.scores.items() if is_labelled else ():
            text = f"{score:.0f}" if drawing.metric.scale == 100 else f"{score:.2g}"
            ink = ink_on(colours, float(dots.norm(score)))
            axes.text(*places[node], text, color=ink, fontsize=6, ha="center", va="center_baseline")
        axes.set(xticks=[], yticks=[], xlabel=drawing.note)
        axes.margins(0.07)
        axes.spines[:].set_visible(False)
        marks = [(Line2D([], [], color=red, marker="^", linewidth=0.5), "Attacker, and its edges")]
        add_legend(axes, marks if attackers else [], width=2.9)
    return axes
