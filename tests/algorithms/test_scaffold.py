import sys

import pytest
import torch

import byzlab

# Each client has one sample, x = 1 or 2 with y = 1 or 4, and the model is w x from w = 0.
LINE = """
import numpy as np
import torch
from byzlab.data.dataset import Dataset, Split

def data():
    samples = Split(torch.tensor([[1.0], [2.0]]), torch.tensor([[1.0], [4.0]]), np.arange(2))
    return Dataset(samples, samples, 1)

def model():
    layer = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(layer.weight)
    return layer
"""


@pytest.fixture
def line(tmp_path, monkeypatch):
    (tmp_path / "line.py").write_text(LINE)
    monkeypatch.syspath_prepend(tmp_path)
    yield (
        lambda *more: (
            byzlab.build(
                [
                    *("dataset=custom", "dataset._target_=line.data", "partition=natural"),
                    *("model=custom", "model._target_=line.model", "local.steps=2", "local.lr=0.1"),
                    *("objective=regression", "objective.mean=0", "objective.std=1", *more),
                ]
            ).server
        )
    )
    sys.modules.pop("line")


def control(server):
    return server.plan.algorithm.state["control"]


@pytest.mark.parametrize("more", ["engine=loop", "engine=batched", "collection=secret_shared"])
def test_two_rounds_by_hand(line, more):
    # The gradients are 2(w - 1) and 8(w - 2).
    server = line("algorithm=scaffold", more)
    # Client 0 goes 0, 0.2, 0.36, so c_0 = -0.36 / (2 x 0.1) = -1.8. Client 1 goes 0, 1.6, 1.92.
    server.run_round()
    assert server.model.weights.item() == pytest.approx((0.36 + 1.92) / 2)
    assert control(server).item() == pytest.approx((-1.8 - 9.6) / 2)
    # Now c - c_i is -3.9 and 3.9. They go 1.14, 1.502, 1.7916, and 1.14, 1.438, 1.4976.
    server.run_round()
    assert server.model.weights.item() == pytest.approx((1.7916 + 1.4976) / 2)
    # c_i - c + (x - y) / 0.2 is 3.9 - 3.258 and -3.9 - 1.788.
    assert control(server).item() == pytest.approx((0.642 - 5.688) / 2)


def test_it_finds_the_optimum_that_local_steps_miss(line):
    ends = {}
    for algorithm in ("plain", "scaffold"):
        server = line(f"algorithm={algorithm}")
        for _ in range(40):
            server.run_round()
        ends[algorithm] = server.model.weights.item()
    # 2(w - 1) + 8(w - 2) = 0, against 0.36(w - 1) + 0.96(w - 2) = 0.
    assert ends == pytest.approx({"scaffold": 1.8, "plain": 2.28 / 1.32}, rel=1e-5)


@pytest.mark.parametrize("more", ["seed=0", "schedule=asynchronous", "collection=secret_shared"])
def test_the_servers_control_stays_the_mean_of_all_clients(more):
    simulation = byzlab.build(["algorithm=scaffold", "per_round=8", "partition=dirichlet", more])
    for _ in range(4):
        simulation.step()
    states = simulation.population.state_dict()["algorithm"].values()
    assert 0 < len(states) < 20
    mean = sum(state["control"] for state in states) / 20
    torch.testing.assert_close(control(simulation.server), mean)


def test_both_payloads_are_charged_for():
    plain, doubled = (byzlab.build([f"algorithm={a}"]).step() for a in ("plain", "scaffold"))
    for field in ("bytes_read", "bytes_written"):
        assert doubled[field] == 2 * plain[field]


@pytest.mark.parametrize("lie", [1e6, float("nan")])
def test_a_robust_rule_keeps_the_control_among_the_honest_ones(lie):
    given = ["algorithm=scaffold", "aggregator=krum", "attack=inflate_loss", "num_byzantine=4"]
    simulation = byzlab.build([*given, "partition=dirichlet"])
    attack = simulation.adversary.groups[0].attack
    attack.craft_payload = lambda view, payload: payload["control"].fill_(lie)
    for _ in range(10):
        row = simulation.step()
    assert row.get("dropped", []) == ([] if lie == 1e6 else simulation.adversary.byzantine)
    states = simulation.population.state_dict()["algorithm"]
    honest = torch.stack([s["control"] for c, s in states.items() if c not in attack.scene.members])
    found = control(simulation.server)
    assert ((honest.amin(dim=0) - 1e-6 <= found) & (found <= honest.amax(dim=0) + 1e-6)).all()


@pytest.mark.parametrize(
    "conflict", ["baseline=local", "selection=data_size selection.replace=true per_round=5"]
)
def test_what_would_break_it_is_refused(conflict):
    with pytest.raises(byzlab.InputError, match="local algorithm"):
        byzlab.build(["algorithm=scaffold", *conflict.split()])
