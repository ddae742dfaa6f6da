"""The graph of a gossip run, with each honest node's score and the attackers marked."""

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
        inks = [GREY if set(edge).isdisjoint(attackers) else red for edge in drawing.edges]
        lines = [places[list(edge)] for edge in drawing.edges]
        width = 0.5 if is_labelled else 0.2
        axes.add_collection(LineCollection(lines, colors=inks, linewidths=width, zorder=1))
        (x, y), (low, high) = places.T, drawing.colour_range
        dots = axes.scatter(x[honest], y[honest], area, scores, cmap=colours, lw=0, zorder=2)
        dots.set_clim(low, high)
        axes.scatter(x[attackers], y[attackers], area * 0.7, red, marker="^", lw=0, zorder=3)
        beside = axes.inset_axes((1.02, 0.05, 0.04, 0.9))
        axes.figure.colorbar(dots, cax=beside, label=plain(drawing.metric.title))
        for node, score in drawing.scores.items() if is_labelled else ():
            text = f"{score:.0f}" if drawing.metric.scale == 100 else f"{score:.2g}"
            ink = ink_on(colours, (score - low) / (high - low or 1))
            axes.text(x[node], y[node], text, c=ink, size=6, ha="center", va="center_baseline")
        axes.set(xticks=[], yticks=[], xlabel=drawing.note)
        axes.margins(0.07)
        axes.spines[:].set_visible(False)
        marks = [(Line2D([], [], color=red, marker="^", linewidth=0.5), "Attacker, and its edges")]
        add_legend(axes, marks if attackers else [], width=2.9)
    return axes
