import json
from importlib import import_module

import pytest
import torch
from torch import nn
from torch.nn import functional

import byzlab
from aggregators import Defence, check_defence, create


def test_lowest_loss_logs_each_candidates_loss_on_samples_that_no_client_has(mine):
    simulation = byzlab.build(
        ["aggregator=lowest_loss", "attack=gaussian", "num_byzantine=4"], mine
    )
    model, start = simulation.model(), simulation.server.model.weights
    report = simulation.server.run_round()
    data = simulation.workload.data
    root = data.dataset.train.take(sorted(set(range(1437)).difference(*map(set, data.shards))))
    assert len(root) == 100
    expected = []
    for delta in report.updates.deltas:
        nn.utils.vector_to_parameters(start + delta, model.parameters())
        expected.append(functional.cross_entropy(model(root.inputs), root.labels).item())
    assert report.log["losses"] == pytest.approx(expected, rel=1e-5)
    honest = [c for c in range(20) if c not in simulation.adversary.byzantine]
    torch.testing.assert_close(report.outcome.delta, report.updates.deltas[honest].mean(dim=0))


def test_rehearsals_leave_no_trace_in_the_log(mine, run):
    (mine / "counting_rule.py").write_text(
        "from lowest_loss import LowestLoss\n"
        "class Counting(LowestLoss):\n"
        "    def aggregate(self, updates, context):\n"
        "        context.log['calls'] = context.log.get('calls', 0) + 1\n"
        "        self.model = context.model\n"
        "        return super().aggregate(updates, context)\n"
    )
    attack = "attack=adaptive_ipm", "num_byzantine=4", "rounds=2"
    rule = "aggregator=lowest_loss", "aggregator._target_=counting_rule.Counting"
    lines = (run(*rule, *attack, config_dir=mine).path / "rounds.jsonl").read_text().splitlines()
    assert [json.loads(line)["defence"]["calls"] for line in lines] == [1, 1]


@pytest.mark.parametrize("name", ["lowest_loss.LowestLoss", "smoothed.Smoothed"])
def test_the_examples_conform(name, mine):
    module, rule = name.split(".")
    check_defence(getattr(import_module(module), rule))


def test_the_kit_notices_a_broadcast_that_is_not_repeatable(mine):
    class Careless(import_module("smoothed").Smoothed):
        def broadcast(self, weights, context):
            return weights + torch.randn_like(weights)

    with pytest.raises(AssertionError, match="broadcast_repeatable"):
        check_defence(Careless)


def test_on_a_bare_matrix_a_rule_runs_the_model_that_it_is_given(mine, caplog):
    rule = import_module("lowest_loss").LowestLoss
    model = nn.Linear(1, 2, bias=False)
    nn.init.zeros_(model.weight)
    defence = Defence(rule(), f=1, model=model, root_data=(torch.ones(1, 1), torch.tensor([0])))
    # The loss of logits (a, b) for class 0 is log(1 + e^(b - a)).
    delta = defence(torch.tensor([[0.0, 0.0], [0.0, 1.0], [2.0, 0.0]]))
    assert defence.outcome.log["losses"] == pytest.approx([0.6931, 1.3133, 0.1269], abs=1e-4)
    assert delta.tolist() == [1, 0]
    Defence(rule(), f=1, model="toy")(torch.randn(5, 1000))
    assert not caplog.messages
    with pytest.raises(byzlab.InputError, match="2 weights, and a row 3"):
        create("median", model=model)(torch.ones(4, 3))


def test_clients_start_from_the_broadcast_and_the_step_is_added_to_it(mine):
    rule = ["aggregator=smoothed", "aggregator.radius=2", "aggregator.std=0"]
    server, plain = byzlab.build(rule, mine).server, byzlab.build().server
    start = server.model.weights
    assert start.norm() > 2
    plain.model = type(plain.model)(start * (2 / start.norm()), {})
    sent, expected = plain.model.weights, plain.run_round().updates.deltas
    report = server.run_round()
    torch.testing.assert_close(report.updates.deltas, expected)
    torch.testing.assert_close(server.model.weights, sent + expected.mean(dim=0))
    assert report.log["norm"] == start.norm()


def test_a_log_that_json_cannot_hold_is_named(mine, run):
    (mine / "odd.py").write_text(
        "from smoothed import Smoothed\n"
        "class Odd(Smoothed):\n"
        "    def broadcast(self, weights, context):\n"
        "        context.log['thing'] = object()\n"
        "        return weights\n"
    )
    with pytest.raises(byzlab.InputError, match="'thing'"):
        run("aggregator=smoothed", "aggregator._target_=odd.Odd", config_dir=mine)
