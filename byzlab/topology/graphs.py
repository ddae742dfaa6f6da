"""The shipped graphs. Each is a function that returns a NetworkX graph of `num_clients` nodes."""

import inspect
from math import isqrt
from typing import Any

import networkx as nx

from byzlab.config.ranges import Count, PositiveCount, Share
from byzlab.errors import InputError, unknown
from byzlab.topology.mixing import check_edges


def ring(num_clients: int) -> nx.Graph:
    """Node i is joined to nodes i - 1 and i + 1."""
    return nx.cycle_graph(num_clients)


def torus(num_clients: int, rows: PositiveCount | None = None) -> nx.Graph:
    """A grid that wraps around, numbered row by row."""
    if rows is None:
        rows = max(r for r in range(1, isqrt(num_clients) + 1) if num_clients % r == 0)
    if num_clients % rows or rows in (1, num_clients):
        raise ValueError(
            f"a torus is a grid of 2 x 2 or more, which {num_clients} nodes in {rows} rows are not"
        )
    grid = nx.grid_2d_graph(rows, num_clients // rows, periodic=True)
    return nx.convert_node_labels_to_integers(grid, ordering="sorted")


def complete(num_clients: int) -> nx.Graph:
    """Every node is joined to every other."""
    check_edges(num_clients * (num_clients - 1) / 2)
    return nx.complete_graph(num_clients)


def erdos_renyi(num_clients: int, seed: int, p: Share = 0.5) -> nx.Graph:
    """Each pair of nodes is joined with probability p."""
    check_edges(p * num_clients * (num_clients - 1) / 2)
    return nx.fast_gnp_random_graph(num_clients, p, seed)


def regular(num_clients: int, seed: int, degree: PositiveCount = 6) -> nx.Graph:
    """A random graph in which every node has the same number of neighbours."""
    if degree >= num_clients or degree * num_clients % 2:
        raise ValueError(f"degree = {degree} must be below {num_clients}, and one of them even")
    check_edges(num_clients * degree / 2)
    if 2 * degree > num_clients:  # Drawing a dense one directly can take for ever.
        return nx.complement(nx.random_regular_graph(num_clients - 1 - degree, num_clients, seed))
    return nx.random_regular_graph(degree, num_clients, seed)


def small_world(num_clients: int, seed: int, degree: PositiveCount = 6, p: Share = 0.2) -> nx.Graph:
    """A ring of nodes joined to their `degree` nearest, with each edge moved with probability p."""
    if degree >= num_clients or degree % 2:
        raise ValueError(f"degree = {degree} must be even, and below the {num_clients} nodes")
    check_edges(num_clients * degree / 2)
    return nx.watts_strogatz_graph(num_clients, degree, p, seed)


def dumbbell(num_clients: int) -> nx.Graph:
    """Two cliques, and one edge from the first's last node to the second's first."""
    graph, half = _two_cliques(num_clients)
    graph.add_edge(half - 1, half)
    return graph


def two_castles(num_clients: int) -> nx.Graph:
    """Two cliques of k nodes, and every edge between them but those from i to i + k."""
    half, graph = _half(num_clients), complete(num_clients)
    graph.remove_edges_from((node, node + half) for node in range(half))
    return graph


def octopus(num_clients: int) -> nx.Graph:
    """A clique of k nodes, in which node i has the leaf i + k."""
    graph = complete(half := _half(num_clients))
    graph.add_edges_from((node, node + half) for node in range(half))
    return graph


def two_worlds(num_clients: int, links: PositiveCount | None = None) -> nx.Graph:
    """Two cliques, with node i of one joined to nodes i to i + links - 1 of the other."""
    graph, half = _two_cliques(num_clients)
    if (links := links or half // 2 + 1) > half:
        raise ValueError(f"links = {links} exceeds the {half} nodes of a clique")
    graph.add_edges_from((i, half + (i + k) % half) for i in range(half) for k in range(links))
    return graph


def from_networkx(
    generator: str, num_clients: int, seed: Count, path: str | None = None, **parameters: Any
) -> nx.Graph:
    """Any of NetworkX's generators or readers, which is given n and a seed if it takes them."""
    known = [name for name, value in vars(nx).items() if callable(value)]
    if generator not in known:
        raise unknown("topology.generator", generator, known)
    function = getattr(nx, generator)
    named = inspect.signature(function).parameters
    offered = {
        key: value for key, value in {"n": num_clients, "seed": seed}.items() if key in named
    }
    try:
        return function(**offered | parameters | ({} if path is None else {"path": path}))
    except (nx.NetworkXException, TypeError, SyntaxError) as error:  # The last is XML's.
        raise InputError(f"topology: networkx.{generator}: {error}") from error


def _half(num_clients: int) -> int:
    if num_clients % 2 or num_clients < 4:
        raise ValueError(f"its two halves need an even num_clients of 4 or more, not {num_clients}")
    return num_clients // 2


def _two_cliques(num_clients: int) -> tuple[nx.Graph, int]:
    check_edges((half := _half(num_clients)) * (half - 1))
    return nx.disjoint_union(complete(half), complete(half)), half
