import pytest

from byzlab import InputError

pytest.importorskip("flwr")
from byzlab.flower import nodes as directory
from tests.flower.federation import MemoryGrid, Node, column, federate, shifted, value

pytestmark = pytest.mark.usefixtures("server_task")


def test_nodes_come_and_go():
    nodes = shifted(1, 1)

    def churn(number, grid):
        if number == 1:
            grid.connect(Node(2))
        if number == 2:
            grid.disconnect(nodes[0])
        if number == 3:
            grid.nodes.clear()
        if number == 4:
            grid.connect(Node(0))

    result = federate(nodes, rounds=5, num_clients=3, after=churn)
    assert column(result, "selected") == [[0, 1], [0, 1, 2], [1, 2], [], [0]]
    assert column(result, "skipped") == [0, 0, 0, 1, 0]
    assert sum(m.metadata.message_type == "query.client_id" for m in nodes[1].received) == 1


def test_it_waits_for_late_nodes(monkeypatch):
    grid, late = MemoryGrid(shifted(1)), [Node(3), Node(2), Node(1)]
    monkeypatch.setattr(directory.time, "sleep", lambda seconds: grid.connect(late.pop()))
    assert list(directory.NodeDirectory(4, None, timeout=60).gather(grid, 3)) == [0, 1, 2]


def test_an_id_stays_with_its_holder_until_that_one_leaves():
    holder = Node(0, 1)

    def usurp(number, grid):
        if number == 1:
            grid.connect(Node(0, 10))
        if number == 2:
            grid.disconnect(holder)

    assert value(federate([holder], rounds=3, after=usurp)) == 1 + 1 + 10


def test_a_free_id_claimed_twice_goes_to_neither(caplog):
    assert column(federate([Node(0), Node(1), Node(1)]), "selected") == [[0]]
    assert "id 1 is contested" in caplog.text


@pytest.mark.parametrize("claim", [None, "one", 1.5, True, -1, 2, 2**63])
def test_a_node_without_a_valid_id_is_left_out(claim):
    assert column(federate([Node(0), Node(claim)]), "selected") == [[0]]


def test_pinned_ids_are_not_asked_for_and_strangers_are_ignored():
    nodes = [Node(None, 1), Node(None, 2), Node(0, 100)]
    result = federate(nodes, node_ids={2**64 - 1: 2, 2**64 - 2: 0})
    assert column(result, "selected") == [[0, 2]]
    assert value(result) == 1.5
    assert not nodes[2].received


def test_a_federation_without_ids_gets_the_remedy():
    with pytest.raises(InputError, match="its own partition-id below 2 in --node-config"):
        federate([Node(None), Node(None)])
