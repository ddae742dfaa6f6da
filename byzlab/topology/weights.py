"""From a NetworkX graph to numbered nodes and their mixing weights."""

import logging
import re
from collections.abc import Hashable, Sequence
from numbers import Real

import networkx as nx
import numpy as np

from byzlab.errors import InputError
from byzlab.topology.mixing import Mixing, check_edges
from byzlab.topology.settings import Weights

logger = logging.getLogger(__name__)

_ROUNDING = 1e-3  # of weights that were saved with few digits
_OR_METROPOLIS = "or set topology.weights=metropolis"


def node_names(graph: object, num_clients: int) -> list[Hashable]:
    """The graph's own name for each id. Ids follow the names' order, and never the edges'."""
    if not isinstance(graph, nx.Graph):
        raise InputError(f"topology must give a NetworkX graph, not a {type(graph).__name__}")
    if graph.is_directed() and any(not graph.has_edge(b, a) for a, b in graph.edges()):
        raise InputError("the topology has one-way edges, and gossip needs an undirected graph")
    names = sorted(graph, key=_natural)
    if len(names) != num_clients:
        span = f", from {names[0]!r} to {names[-1]!r}," if names else ""
        raise InputError(
            f"the topology has {len(names)} nodes{span} but num_clients is {num_clients}: "
            f"set num_clients={len(names)}"
        )
    if are_renumbered(names):
        message = "the nodes %r to %r get the ids 0 to %d: see `node_names` in summary.json"
        logger.info(message, names[0], names[-1], num_clients - 1)
    return names


def are_renumbered(names: Sequence[Hashable]) -> bool:
    return any(str(name) != str(node) for node, name in enumerate(names))


def mixing_of(
    graph: nx.Graph, names: Sequence[Hashable], weights: Weights, absent: Sequence[int]
) -> Mixing:
    check_edges(graph.number_of_edges())
    ids = {name: at for at, name in enumerate(names)}
    given: dict[tuple[int, int], object] = {}
    for one, other, weight in graph.edges(data="weight"):
        pair = min(ids[one], ids[other]), max(ids[one], ids[other])
        if given.setdefault(pair, weight) is not weight and given[pair] != weight and not weights:
            raise InputError(f"the topology gives the edge {one}-{other} two different weights")
    loops = {a: given.pop((a, b)) for a, b in list(given) if a == b}
    gone = set(absent)
    pairs = sorted(pair for pair in given if gone.isdisjoint(pair))
    lower, upper = np.array(pairs, int).reshape(-1, 2).T
    receivers, senders = np.append(lower, upper), np.append(upper, lower)

    # Programs that save a graph without weights often give each edge a 1.
    if weights == "metropolis" or (weights is None and all(w in (None, 1) for w in given.values())):
        degrees = np.bincount(receivers, minlength=len(names))
        values = 1 / (1 + np.maximum(degrees[receivers], degrees[senders]))
        return Mixing.of(len(names), receivers, senders, values)
    own = [weights or _checked(given[a, b], names[a], names[b]) for a, b in pairs]
    values = np.array(own * 2, float)
    totals = np.bincount(receivers, values, len(names))
    if totals.max() > 1 + _ROUNDING:
        raise InputError(
            f"the mixing weights of node {names[int(totals.argmax())]}'s edges sum to "
            f"{totals.max():.4g}: keep each node's to 1 at most, {_OR_METROPOLIS}"
        )
    for node, kept in loops.items() if weights is None and not gone else ():
        if isinstance(kept, Real) and abs(totals[node] + float(kept) - 1) > _ROUNDING:
            raise InputError(
                f"node {names[node]} keeps the weight that its edges leave, which is "
                f"{1 - totals[node]:.4g} and not {kept}: leave out its loop, {_OR_METROPOLIS}"
            )
    return Mixing.of(len(names), receivers, senders, values)


def _natural(name: Hashable) -> tuple[float, list[int | str], str]:
    """Numbers come first, and "n2" before "n10"."""
    pieces = enumerate(re.split(r"(\d+)", str(name)))
    size = float(name) if isinstance(name, Real) else np.inf
    return size, [int(piece) if at % 2 else piece for at, piece in pieces], repr(name)


def _checked(weight: object, one: Hashable, other: Hashable) -> float:
    if not (isinstance(weight, Real) and 0 < float(weight) <= 1):
        raise InputError(
            f"the edge {one}-{other} has the weight {weight}: give every edge a mixing weight "
            f"above 0 and up to 1, {_OR_METROPOLIS}"
        )
    return float(weight)
