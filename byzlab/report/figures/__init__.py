"""Figures for a paper. Each function draws on `ax`, or on a new figure, and returns the axes.

`source` is a folder or a frame from `byzlab.load`, and `where` filters its runs.
"""

from byzlab.report.figures.certificates import certificate
from byzlab.report.figures.clients import class_mix, confusion, norms, selection_counts, verdicts
from byzlab.report.figures.graphs import graph
from byzlab.report.figures.lifespans import lifespan
from byzlab.report.figures.lines import attacker_share, curves
from byzlab.report.figures.matrix import heatmap

__all__ = [
    "attacker_share",
    "certificate",
    "class_mix",
    "confusion",
    "curves",
    "graph",
    "heatmap",
    "lifespan",
    "norms",
    "selection_counts",
    "verdicts",
]
