"""A faulty node costs only its own reply."""

from io import BytesIO

import numpy as np
import pytest

import aggregators

pytest.importorskip("flwr")
from flwr.app import Array, ArrayRecord

from tests.flower.federation import Node, column, federate, shifted, value

pytestmark = pytest.mark.usefixtures("server_task")


def put(record, key, item):
    return lambda content: content[record].update({key: item})


def bias_bytes(write=None, stype="numpy.ndarray"):
    """A bias that declares the right dtype and shape, over other bytes."""
    file = BytesIO()
    if write:
        write(file)
    return put("arrays", "bias", Array("float32", (1,), stype, file.getvalue()))


TERABYTES = {"descr": "<f4", "fortran_order": False, "shape": (10**12,)}
MALFORMED = {
    "no arrays": lambda content: content.pop("arrays"),
    "two records": lambda content: content.update(more=ArrayRecord()),
    "missing key": lambda content: content["arrays"].pop("bias"),
    "extra key": put("arrays", "other", Array(np.zeros(1, "f4"))),
    "shape": put("arrays", "weight", Array(np.zeros((2, 1), "f4"))),
    "dtype": put("arrays", "bias", Array(np.zeros(1, "i4"))),
    "text": put("arrays", "bias", Array(np.array(["a"]))),
    "nan": put("arrays", "bias", Array(np.full(1, np.nan, "f4"))),
    "infinity": put("arrays", "bias", Array(np.full(1, np.inf, "f4"))),
    "no bytes": bias_bytes(),
    "false shape": bias_bytes(lambda file: np.save(file, np.zeros(5, "f4"))),
    "pickle": bias_bytes(lambda file: np.save(file, np.array([{}]))),
    "archive": bias_bytes(lambda file: np.savez(file, np.zeros(1, "f4"))),
    "huge header": bias_bytes(lambda file: np.lib.format.write_array_header_1_0(file, TERABYTES)),
    "serialisation": bias_bytes(stype="other"),
    "no metrics": lambda content: content.pop("metrics"),
    "negative size": put("metrics", "num-examples", -1),
    "infinite size": put("metrics", "num-examples", float("inf")),
    "list of sizes": put("metrics", "num-examples", [1, 2]),
}


@pytest.mark.parametrize("fault", MALFORMED)
def test_a_malformed_reply_is_dropped_and_counted_against_f(fault):
    # With f still 1, the two rows left would be too few to trim.
    nodes = [Node(0, 2), Node(1, 100, tamper=MALFORMED[fault]), Node(2, 4)]
    result = federate(nodes, aggregators.create("trimmed_mean", f=1), size_cap=50)
    assert value(result) == 3
    assert column(result, "dropped") == [[1]]


@pytest.mark.parametrize("fault", [{"silent": ("train",)}, {"tamper": lambda content: 1 / 0}])
def test_a_node_that_hangs_or_fails_is_missing(fault, caplog):
    result = federate([Node(0, 2), Node(1, 100, **fault), Node(2, 4)], rounds=2)
    assert value(result) == 6
    assert column(result, "missing") == [[1], [1]]
    assert column(result, "weights") == [[0.5, 0, 0.5]] * 2
    assert f"Node {2**64 - 2} failed the training" in caplog.text


def test_an_enormous_size_does_not_move_a_robust_rule():
    nodes = [Node(0, 2), Node(1, 100, size=1e308), Node(2, 4)]
    assert value(federate(nodes, "median")) == 4


def test_a_node_cannot_write_the_servers_report():
    result = federate([Node(0, tamper=put("metrics", "skipped", 1))])
    assert column(result, "skipped") == [0]


@pytest.mark.parametrize("silent", [1, 3])
def test_a_round_with_too_few_replies_leaves_the_model(silent):
    nodes = shifted(1, 2, 3)

    def hang_at_first(number, grid):
        for node in nodes[:silent]:
            node.silent = ("train",) if number == 0 else ()

    result = federate(nodes, aggregators.create("trimmed_mean", f=1), 2, after=hang_at_first)
    assert column(result, "skipped") == [1, 0]
    assert value(result) == 2
