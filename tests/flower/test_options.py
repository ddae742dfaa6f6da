"""Every packaged option either works in Flower or says what it lacks."""

import pytest
import torch
from torch import nn

import aggregators
from byzlab import InputError
from byzlab.config.options import option_names
from byzlab.objectives import Regression

pytest.importorskip("flwr")
from tests.flower.federation import Node, column, federate, shifted, value

pytestmark = pytest.mark.usefixtures("server_task")

REFUSED = {
    "flshield": "has clients validate models",
    "dp_fedavg": "not offered under Flower",
    "flcert": "a model for each group",
    "lockdown": "changes how clients train",
}
NEEDED = {
    "oracle": {"malicious": [6]},
    "deepsight": {"samples": 20, "input_shape": [8]},
    "backdoor_indicator": {"epochs": 1, "lr": 1e-6, "input_shape": [8]},
    "crfl": {"std": 0},
    "fedredefense": {"threshold": 10, "input_shape": [8]},  # These nodes don't train.
    "callable": {"function": {"_target_": f"{__name__}.lower_rate"}},
}


def lower_rate():
    return {"lr": 0.05}


def noisy_nodes():
    """Six that move every weight by about 0.01, and one that sends NaN."""
    nodes = [Node(c, lambda t: 0.01 + 0.001 * torch.randn(t.shape)) for c in range(6)]
    return [*nodes, Node(6, float("nan"))]


def train_root(model, instruction):
    for parameter in model.parameters():
        parameter.data += 0.01


@pytest.mark.parametrize(
    ("rule", "pre"),
    [(rule, "none") for rule in option_names("aggregator")]
    + [("median", pre) for pre in option_names("pre")],
)
def test_every_defence_follows_the_honest_nodes(rule, pre):
    model = nn.Linear(8, 4)
    defence = aggregators.create(rule, pre=pre, f=1, **NEEDED.get(rule, {}))
    root = {"train_root": train_root} if defence.needs.trains_root else {}
    if defence.needs.root_size and not root:
        root = {"root_data": (torch.randn(12, 8), torch.arange(12) % 4)}
    if rule in REFUSED or defence.needs.needs_graph:
        with pytest.raises(InputError, match=REFUSED.get(rule, "a node's own model")):
            federate(noisy_nodes(), defence, model=model)
        return
    result = federate(noisy_nodes(), defence, rounds=5, model=model, **root)
    assert column(result, "dropped") == [[6]] * 5
    assert (result.arrays.to_torch_state_dict()["weight"] - model.weight).mean() > 0.001


def test_the_oracle_says_what_it_lacks():
    with pytest.raises(InputError, match=r"needs malicious=\[ids\]"):
        federate(shifted(1), "oracle")


@pytest.mark.parametrize("name", option_names("selection"))
def test_every_selector_fills_its_cohorts(name):
    nodes = [Node(client, size=client + 1, loss=client) for client in range(8)]
    result = federate(nodes, rounds=3, per_round=2, selection=name)
    assert [len(cohort) for cohort in column(result, "selected")] == [2, 2, 2]
    assert sum(len(node.configs()) for node in nodes) == 6
    assert value(result) == pytest.approx(3)


@pytest.mark.parametrize("name", option_names("instructions"))
def test_every_policy_instructs_the_cohort(name):
    nodes, policy = shifted(1, 1), {"name": name, **NEEDED.get(name, {})}
    if name == "by_speed":
        with pytest.raises(InputError, match="knows its clients' speeds"):
            federate(nodes, instructions=policy)
        return
    federate(nodes, rounds=2, instructions=policy)
    rates = [config["lr"] for node in nodes for config in node.configs()]
    assert len(rates) == 4
    assert all(0 < rate <= 0.1 for rate in rates)


def test_a_schedule_decays_a_table():
    nodes = shifted(1, 1)
    table = {"name": "table", "clients": {1: {"lr": 0.4, "epochs": 8}}}
    federate(nodes, rounds=2, instructions={"name": "step_decay", "every": 1, "base": table})
    told = [[(config["lr"], config["epochs"]) for config in node.configs()] for node in nodes]
    assert told == [[(0.1, 1), (0.05, 1)], [(0.4, 8), (0.2, 8)]]


class LowestLoss(aggregators.Aggregator):
    root_size = 1

    def broadcast(self, weights, context):
        return weights + 10

    def aggregate(self, updates, context):
        losses = context.model.loss(context.weights + updates.deltas, context.root_data)
        context.log["losses"] = losses.tolist()
        return updates.deltas[losses.argmin()]


def test_a_rule_runs_the_model_that_it_broadcast():
    # Clients start from 10. The output is then 3 x (10 + shift), and the target is 36.
    root = torch.ones(1, 2), torch.full((1, 1), 36.0)
    defence = aggregators.Defence(LowestLoss())
    result = federate(shifted(1.0, 2.0, 4.0), defence, root_data=root, objective=Regression())
    assert column(result, "defence-losses") == [[9, 0, 36]]
    assert value(result) == 12
