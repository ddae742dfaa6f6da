"""Flower's own strategies and functions as `_target_`."""

import pytest
import torch

import byzlab
from aggregators.defence import from_config
from byzlab import InputError

ROWS = torch.tensor([[0.0, 0], [1, 1], [2.5, 2.5], [50, 50], [90, 90]])
START = torch.tensor([10.0, -10])
INTERFACES = ["flwr.serverapp.strategy", "flwr.server.strategy"]


@pytest.mark.parametrize("package", INTERFACES)
@pytest.mark.parametrize(
    ("name", "expected"),
    # With f = 1, Krum scores by the two nearest; with f = 0 it would take the third row.
    [("FedMedian", 2.5), ("Krum", 1), ("FedAvg", (6 * 0 + 1 + 2.5 + 50 + 90) / 10)],
)
def test_a_strategy_is_a_rule(package, name, expected):
    rule = from_config({"_target_": f"{package}.{name}"}, {}, f=1)
    step = rule(ROWS, sizes=[6, 1, 1, 1, 1], weights=START)
    assert step.tolist() == pytest.approx([expected] * 2)


def test_so_is_a_function_of_results():
    node = {"_target_": "flwr.server.strategy.aggregate.aggregate_krum", "to_keep": 0}
    assert from_config(node, {}, f=1)(ROWS).tolist() == [1, 1]


@pytest.mark.parametrize("package", INTERFACES)
def test_a_strategy_keeps_its_momentum(package):
    rule = from_config({"_target_": f"{package}.FedAvgM", "server_momentum": 0.5}, {})
    rows = torch.ones(2, 2)
    first = rule(rows, weights=START)
    assert (first.tolist(), rule(rows, weights=START + first).tolist()) == ([1, 1], [1.5, 1.5])


@pytest.mark.parametrize("package", INTERFACES)
def test_a_quorum_that_cannot_be_met_is_an_error_and_no_wait(package):
    with pytest.raises(InputError, match="waits for 2 clients"):
        from_config({"_target_": f"{package}.FedAvg"}, {})(ROWS[:1])


@pytest.mark.parametrize("package", INTERFACES)
def test_a_run_under_flowers_median_is_one_under_ours(package, tmp_path):
    (tmp_path / "aggregator").mkdir()
    (tmp_path / "aggregator" / "theirs.yaml").write_text(f"_target_: {package}.FedMedian")
    models = []
    for name in ("theirs", "median"):
        given = [f"aggregator={name}", "attack=alie", "num_byzantine=4"]
        simulation = byzlab.build(given, tmp_path)
        for _ in range(3):
            simulation.step()
        models.append(simulation.server.model.weights)
    torch.testing.assert_close(*models)
