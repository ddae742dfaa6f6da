import gzip
import math

import networkx as nx
import numpy as np
import pytest

from byzlab import InputError
from byzlab.config.options import option_node
from byzlab.core.randomness import Keys
from byzlab.topology.network import Network


def network(name, size, attackers=(), f=None, **parameters):
    node = {**option_node("topology", name), **parameters}
    return Network(node, size, attackers, f, len(attackers), Keys(0))


def matrix(network, number=1):
    mixing, dense = network.mixing_in(number), np.zeros((network.size,) * 2)
    dense[mixing.receivers, mixing.senders] = mixing.weights
    return dense


@pytest.mark.parametrize(
    ("name", "size", "degrees"),
    [
        ("ring", 5, [2] * 5),
        ("torus", 12, [4] * 12),
        ("complete", 4, [3] * 4),
        ("regular", 8, [6] * 8),
        ("dumbbell", 6, [2, 2, 3, 3, 2, 2]),
        ("two_castles", 12, [10] * 12),
        ("octopus", 6, [3, 3, 3, 1, 1, 1]),
        ("pull", 9, [6] * 9),
    ],
)
def test_degrees(name, size, degrees):
    weights = matrix(network(name, size))
    assert ((weights > 0).sum(axis=1) - 1).tolist() == degrees
    assert weights.sum(axis=1) == pytest.approx(1)


def test_metropolis_weights():
    expected = [[1, 1, 1, 0], [1, 1, 0, 1], [1, 0, 2, 0], [0, 1, 0, 2]]
    assert matrix(network("octopus", 4)) * 3 == pytest.approx(np.array(expected))


def test_two_worlds_has_the_published_spectrum():
    graph = network("two_worlds", 26, links=8, weights=0.01).honest_graph
    assert graph.connectivity == pytest.approx(0.16)


@pytest.mark.parametrize("size", [10, 1000])
def test_the_gap_of_a_ring_and_of_the_path_that_an_attacker_leaves(size):
    gaps = [network("ring", size, a).honest_graph.spectral_gap for a in ([], [3])]
    angles = 2 * math.pi / size, math.pi / (size - 1)
    assert gaps == pytest.approx([2 / 3 * (1 - math.cos(angle)) for angle in angles])


@pytest.mark.parametrize("size", [6, 400])
def test_a_negative_eigenvalue_counts(size):
    assert network("ring", size, weights=0.5).honest_graph.spectral_gap == pytest.approx(
        0, abs=1e-8
    )


def test_a_large_random_graphs_gap():
    drawn = network("regular", 320)
    second = np.sort(np.abs(np.linalg.eigvalsh(matrix(drawn))))[-2]
    assert drawn.honest_graph.spectral_gap == pytest.approx(1 - second)


def test_pull_draws_afresh_and_repeatably():
    pull = network("pull", 20)
    assert (matrix(pull, 1) != matrix(pull, 2)).any()
    assert (matrix(pull, 2) == matrix(network("pull", 20), 2)).all()


def test_only_true_f_depends_on_who_attacks():
    def told(attackers, **given):
        octopus = network("octopus", 12, attackers, **given)
        return octopus.declared_f(octopus.fixed).tolist()

    assert told([6, 7, 8]) == told([9, 10, 11]) == [2] * 6 + [0] * 6
    assert told([6, 7, 8], f=3) == [3] * 12
    assert told([6, 7, 8], true_f=True) == [1] * 3 + [0] * 9


CLEAN = [(0, 1), (1, 2), (2, 3), (1, 3), (3, 4)]


def written(line, head="", names=range(5)):
    return head + "".join(line.format(names[a], names[b], at=at) for at, (a, b) in enumerate(CLEAN))


@pytest.mark.parametrize(
    "content",
    [
        written("{} {}\n"),
        written("{} {} {{}}\n"),
        written("{} {} {{'weight': 1.0, 'colour': 'red'}}\n"),
        written("{},{}\r\n", "\ufeffsource,target\r\n"),
        written("{};{};\r\n", "sep=;\r\nKnoten A;Knoten B;\r\n") + ";;\r\n",
        written("{}\t{}\t\r\n", "# FromNodeId\tToNodeId\n\n").encode("utf-16"),
        written("  {}   {}  # an edge\r"),
        written('"{}", "{}"\n', '"from","to"\n'),
        written("{at},{},{}\n", ",0,1\n"),
        written('"{at}",{},{}\n', '"","V1","V2"\n'),
        written("{},{},Undirected,{at},,1\n", "Source,Target,Type,Id,Label,Weight\n"),
        written("{:.18e} {:.18e}\n"),
        written("{0} {1}\n{1} {0}\n{0} {0}\n"),
        "".join(reversed(written("{1} {0}\n").splitlines(True))),
        written("{} {}\n", names=range(1, 6)),
        written("{} {}\n", names=[2, 9, 10, 100, 1000]),
        written("{},{}\n", "one,other\n", ["Aix", "Bad Ems", "Cork", "Derby", "Évry"]),
        str(CLEAN),
        str([list(edge) for edge in CLEAN]),
    ],
)
def test_an_edge_list_as_people_save_it(content, tmp_path):
    path = tmp_path / "graph.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    expected = [[9, 3, 0, 0, 0], [3, 3, 3, 3, 0], [0, 3, 6, 3, 0], [0, 3, 3, 3, 3], [0, 0, 0, 3, 9]]
    assert matrix(network("edge_list", 5, path=str(path))) * 12 == pytest.approx(np.array(expected))


@pytest.mark.parametrize(
    "text",
    [
        "0 1 0.25\n1 2 .5",
        "0;1;0,25\n2;1;0,5",
        "0 1 {'weight': 0.25}\n1 2 {'weight': np.float64(0.5)}",
    ],
)
def test_given_weights(text, tmp_path):
    (path := tmp_path / "graph.txt.gz").write_bytes(gzip.compress(text.encode()))
    expected = [[3, 1, 0], [1, 1, 2], [0, 2, 2]]
    assert matrix(network("edge_list", 3, path=str(path))) * 4 == pytest.approx(np.array(expected))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# nothing\n", "no edges"),
        ("3\n0 1\n1 2\n", "line 1: an edge is two nodes"),
        ("0,1\n1,\n", "line 2: an edge is two nodes"),
        ("0 1 1\n1 0 1\n1 1 0\n", "adjacency matrix"),
        ("0 1 heavy\n1 2 light\n", "'heavy' is not a number"),
        ("0 1 0.1\n1 2 0.1\n1 0 0.2\n", "line 3: .* another weight"),
        ("0 1 0.7\n1 2 0.7\n", "node 1's edges sum to 1.4"),
        ("0 1 4\n1 2 2\n", "topology.weights=metropolis"),
        ("0 1 0.5\n1 2\n", "edge 1-2 has the weight None"),
        ("0 1 nan\n1 2 .1\n", "has the weight nan"),
        ("0 1 .1\n1 2 .1\n0 0 .5\n", "0.9 and not 0.5"),
        ("0 1\n1 2\n2 3\n", "set num_clients=4"),
        ("<?xml version='1.0'?>", "no edge list"),
    ],
)
def test_a_bad_edge_list_names_its_fault(text, cause, tmp_path):
    (path := tmp_path / "graph.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        network("edge_list", 3, path=str(path))


def test_any_networkx_graph(tmp_path):
    assert network("networkx", 34, generator="karate_club_graph").fixed.degrees.sum() == 2 * 78
    assert network("networkx", 9, generator="barabasi_albert_graph", m=2).fixed.degrees.sum() == 28
    nx.write_graphml(nx.cycle_graph(12), path := tmp_path / "ring.graphml")
    read = network("networkx", 12, generator="read_graphml", path=str(path))
    assert (matrix(read) == matrix(network("ring", 12))).all()
    with pytest.raises(InputError, match="one-way edges"):
        network("networkx", 5, generator="gn_graph")


def test_a_graph_past_the_limit_is_refused_before_it_is_built():
    with pytest.raises(InputError, match="past the limit"):
        network("complete", 50_000)
