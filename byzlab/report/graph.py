"""A gossip run's graph as it is drawn, in a figure and on the page."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from byzlab.errors import InputError
from byzlab.report.metrics import Metric
from byzlab.report.reading import Run

_MOST_NODES, _MOST_EDGES = 2000, 5000
_BY_DISTANCES_UP_TO = 150  # nodes; that layout takes cubic time


@dataclass(frozen=True)
class Drawing:
    metric: Metric
    places: np.ndarray  # [nodes, 2]
    edges: list[tuple[int, int]]
    scores: dict[int, float]  # of the honest nodes, in the metric's displayed unit
    attackers: list[int]
    note: str  # on edges that are not drawn

    @property
    def colour_range(self) -> tuple[float, float]:
        """Ten points at least for a percentage, so that nodes that agree look alike."""
        low, high = min(self.scores.values()), max(self.scores.values())
        if self.metric.scale == 100 and high - low < 10:
            low = min(max((low + high) / 2 - 5, 0), 90)
            return low, low + 10
        return low, high


def is_gossip(run: Run) -> bool:
    return "true_f" in run.summary


def drawing_of(run: Run) -> Drawing:
    if not is_gossip(run):
        raise InputError(f"{run.path} has a server, and so no graph")
    name, size = run.summary["headline"], len(run.summary["true_f"])
    if (values := run.summary.get(f"node_{name}")) is None:
        raise InputError(f"{run.path}, a {run.status} run, has no scores for its nodes")
    if size > _MOST_NODES:
        raise InputError(f"{size} nodes are more than the {_MOST_NODES} that can be drawn")
    metric, note = Metric.of(name, [run], {}), ""
    edges = [(one, other) for one, other in run.summary["edges"] or ()]
    if not edges:
        note = "The nodes have no fixed neighbours."
    elif len(edges) > _MOST_EDGES:
        edges, note = [], f"The {len(edges):,} edges are too many to draw."
    scores = {node: metric.scale * value for node, value in enumerate(values) if value is not None}
    places = _places(size, tuple(edges))
    return Drawing(metric, places, edges, scores, run.summary["byzantine"], note)


@lru_cache(maxsize=16)  # A sweep's runs mostly share their graph.
def _places(size: int, edges: tuple[tuple[int, int], ...]) -> np.ndarray:
    import networkx as nx

    graph = nx.empty_graph(size)
    graph.add_edges_from(edges)
    places = nx.circular_layout(graph)
    if 0 < 4 * len(edges) < size * (size - 1):  # A dense graph is clearest on a circle.
        if size <= _BY_DISTANCES_UP_TO and nx.is_connected(graph):
            places = nx.kamada_kawai_layout(graph)
        else:
            places = nx.spring_layout(graph, pos=places, iterations=20, seed=0)
    return np.array([places[node] for node in range(size)])
