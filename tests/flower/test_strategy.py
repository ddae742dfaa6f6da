from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import aggregators
from byzlab import InputError
from byzlab.instructions.base import Policy
from byzlab.selection.base import Selector

pytest.importorskip("flwr")
from flwr.app import ArrayRecord, ConfigRecord

from byzlab.flower import RobustStrategy
from tests.flower.federation import MemoryGrid, Node, column, federate, shifted, value, zero_model

pytestmark = pytest.mark.usefixtures("server_task")


class Fixed(Selector):
    def __init__(self, ids):
        self.ids = ids

    def select(self, available, count, probe, rng):
        return self.ids


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, 1), ({"size_cap": 3}, 2.5), ({"server_lr": 0.5}, 0.5), ({"selection": "data_size"}, 5)],
)
def test_the_mean_weighs_by_reported_size(settings, expected):
    result = federate([Node(0, 0, size=9), Node(1, 10, size=1)], **settings)
    assert value(result) == pytest.approx(expected)


def test_krum_names_its_choice_by_client_id():
    result = federate(shifted(5, 6, 14, 19, 20, 22, 29), aggregators.create("krum", f=1), rounds=2)
    assert value(result) == 40
    assert column(result, "weights") == [[0, 0, 0, 0, 1, 0, 0]] * 2
    assert column(result, "excluded") == [[0, 1, 2, 3, 5, 6]] * 2


def test_a_pre_aggregator_runs_first():
    # Each row becomes the mean of its two nearest: 1, 1 and 51.
    result = federate(shifted(0, 2, 100), aggregators.create("median", pre="nnm", f=1))
    assert value(result) == pytest.approx(1)


def test_a_rule_keeps_its_state_between_rounds():
    # The centre moves by tau each round, which is 1 per coordinate: steps of 1, 2 and 3.
    defence = aggregators.create("centered_clipping", tau=3**0.5, iterations=1)
    assert value(federate(shifted(50, 50), defence, rounds=3)) == pytest.approx(6)


def test_history_and_verdicts_follow_a_client_across_a_restart():
    nodes = shifted(1, 1, 1, 1, 1, -1)

    def restart(number, grid):
        if number == 2:
            grid.disconnect(nodes[5])
            grid.connect(Node(5, -1))

    defence = aggregators.create("mudhog", warmup=2, confirm=1)
    result = federate(nodes, defence, rounds=3, after=restart)
    assert column(result, "excluded") == [[], [], [5]]
    assert result.train_metrics_clientapp[3]["verdict-sign_flip"] == [5]


@pytest.mark.parametrize(("rule", "running_mean"), [("mean", 35), ("krum", 2)])
def test_batch_norm_buffers_are_combined_apart(rule, running_mean):
    result = federate(shifted(1, 2, 102), rule, model=nn.BatchNorm1d(2), server_lr=0)
    state = result.arrays.to_torch_state_dict()
    assert state["weight"].tolist() == [1, 1]
    assert state["running_mean"].tolist() == pytest.approx([running_mean] * 2)
    assert state["num_batches_tracked"].dtype == torch.int64
    assert state["num_batches_tracked"].item() == 2


def test_tied_parameters_move_together_and_frozen_ones_stay():
    model = nn.Sequential(zero_model(), zero_model()).double()
    model[1].weight = model[0].weight
    model[1].bias.requires_grad_(False)
    state = federate(shifted(3), model=model).arrays.to_torch_state_dict()
    firsts = {name: tensor.flatten()[0].item() for name, tensor in state.items()}
    assert firsts == {"0.weight": 3, "0.bias": 3, "1.weight": 3, "1.bias": 0}
    assert state["0.weight"].dtype == torch.float64
    assert not model[0].weight.any()


def test_f_is_scaled_to_the_cohort():
    result = federate(shifted(*range(10)), aggregators.create("median", f=3), per_round=5)
    assert column(result, "f") == [2]


def test_a_client_drawn_twice_trains_once_and_weighs_double():
    nodes = shifted(0, 3, 100)
    result = federate(nodes, selection=Fixed([1, 0, 1]))
    assert value(result) == pytest.approx(2)
    assert column(result, "selected") == [[0, 1, 1]]
    assert [len(node.configs()) for node in nodes] == [1, 1, 0]


def test_the_seed_decides_the_cohorts():
    def cohorts(seed):
        return column(federate(shifted(*range(8)), rounds=3, per_round=2, seed=seed), "selected")

    assert cohorts(0) == cohorts(0) != cohorts(1)


def test_power_of_choice_asks_by_query_and_trains_only_the_winners():
    losses = [0.1, 0.9, float("nan"), 0.5, 7.0, 8.0, 9.0]
    nodes = [Node(client, loss=loss) for client, loss in enumerate(losses)]
    nodes[4].size, nodes[5].silent, nodes[6].silent = -1, ("query.loss",), ("query.size",)
    result = federate(nodes, rounds=2, per_round=2, selection={"name": "power_of_choice", "d": 7})
    assert column(result, "selected") == [[1, 3]] * 2
    assert [len(node.configs()) for node in nodes] == [0, 2, 0, 2, 0, 0, 0]
    asked = [(state["bias"].item(), batch) for state, batch in nodes[0].loss_queries]
    assert asked == [(0, None), (1, None)]


def test_a_policy_sees_capped_answers_and_sizes_are_asked_once_a_round():
    seen = []

    class Curious(Policy):
        def instruct(self, briefing):
            probe, ids = briefing.probe, briefing.ids
            answers = probe.sizes(ids).tolist(), probe.losses(ids, one_batch=True).tolist()
            seen.append((*answers, probe.last_losses(ids), briefing.rounds))
            return super().instruct(briefing)

    nodes = [Node(0, size=5, loss=1), Node(1, size=1e9, loss=1e9)]
    caps = {"size_cap": 50, "loss_cap": 2}
    federate(nodes, rounds=2, selection="data_size", instructions=Curious(), **caps)
    assert seen == [([5, 50], [1, 2], {}, 2), ([5, 50], [1, 2], {0: 1, 1: 2}, 2)]
    assert len(nodes[0].configs("query.size")) == 2
    assert [batch for _, batch in nodes[0].loss_queries] == [4, 4]


def test_each_client_gets_its_own_instruction_beside_the_shared_config():
    class Own(Policy):
        def instruct(self, briefing):
            own = replace(briefing.default, lr=np.float32(0.5), epochs=np.int64(8), steps=None)
            return {0: briefing.default, 1: own}

    nodes = shifted(1, 1)
    federate(nodes, instructions=Own(), config={"lr": 0.1, "batch_size": 4, "steps": 2, "mu": 3})
    shared = {"batch_size": 4, "mu": 3, "server-round": 1}
    assert nodes[0].configs() == [{"lr": 0.1, "epochs": 1, "steps": 2, **shared}]
    assert nodes[1].configs() == [{"lr": 0.5, "epochs": 8, **shared}]


def test_metrics_are_medians_of_what_most_nodes_report():
    nodes = [Node(0, loss=1), Node(1, loss=2), Node(2, loss=1e30)]
    result = federate(nodes, evaluate=True)
    assert column(result, "train_loss") == [2]
    assert dict(result.evaluate_metrics_clientapp[1]) == {"loss": 2}


def test_the_server_trains_for_a_rule_with_a_root_set():
    class Trusting(aggregators.Aggregator):
        root_size = 100

        def aggregate(self, updates, context):
            return context.root_delta

    def train_root(model, instruction):
        for parameter in model.parameters():
            parameter.data += instruction.lr

    result = federate(shifted(9), aggregators.Defence(Trusting()), 2, train_root=train_root)
    assert value(result) == pytest.approx(0.2)
    with pytest.raises(InputError, match="pass train_root="):
        federate(shifted(9), aggregators.Defence(Trusting()))


def test_the_root_follows_the_nodes_steps_and_rates():
    told = []
    federate(
        [Node(client, size=size) for client, size in enumerate([8, 41, 4000])],
        "fltrust",
        2,
        config={"lr": 0.4, "batch_size": 4, "epochs": 2},
        instructions={"name": "step_decay", "every": 1, "factor": 0.5},
        train_root=lambda _, instruction: told.append((instruction.lr, instruction.steps)),
    )
    assert told == [(0.4, 22), (0.2, 22)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"per_round": 4}, "per_round = 4 exceeds the 3 clients"),
        ({"per_round": 0}, "per_round should be greater"),
        ({"per_rounds": 2}, "did you mean 'per_round'"),
        ({"selection": "power_of_choise"}, "did you mean 'power_of_choice'"),
        ({"selection": {"d": 2}}, "needs the name"),
        ({"selection": {"name": "power_of_choice", "d": 9}}, "selection.d = 9"),
        ({"selection": Fixed([7])}, "no client has the id 7"),
        ({"defence": aggregators.create("krum", f=1)}, r"n >= 2f \+ 3"),
        ({"defence": aggregators.create("mean").rule}, "must come from aggregators.create"),
        ({"train_root": print}, "no root set"),
        ({"node_ids": {11: 0, 12: 0}}, "distinct client ids"),
        ({"node_ids": {11: 3}}, "below 3"),
        ({"config": {"batch_size": 4}}, "train_config.lr has no default"),
        ({"config": {"lr": -1, "batch_size": 4}}, "train_config.lr should be"),
    ],
)
def test_a_bad_setting_is_refused_before_any_training(settings, message):
    nodes = shifted(1, 1, 1)
    with pytest.raises(InputError, match=message):
        federate(nodes, **settings)
    assert not any(node.configs() for node in nodes)


def test_arrays_of_another_model_are_refused():
    strategy = RobustStrategy(zero_model(), aggregators.create("mean"), num_clients=1)
    arrays, config = ArrayRecord(nn.Linear(3, 1).state_dict()), {"lr": 1, "batch_size": 1}
    with pytest.raises(InputError, match=r"'weight' must be float32 of shape \[1, 2\]"):
        strategy.start(MemoryGrid(shifted(1)), arrays, train_config=ConfigRecord(config))


def test_one_of_flowers_own_strategies_can_wrap_it():
    from flwr.serverapp.strategy import DifferentialPrivacyServerSideFixedClipping as Clipping

    inner = RobustStrategy(zero_model(), aggregators.create("median"), num_clients=3)
    outer = Clipping(inner, noise_multiplier=0, clipping_norm=3**0.5, num_sampled_clients=3)

    def start():
        arrays, config = ArrayRecord(zero_model().state_dict()), {"lr": 1, "batch_size": 1}
        return outer.start(MemoryGrid(shifted(5, 6, 7)), arrays, 1, 1, ConfigRecord(config))

    with pytest.raises(InputError, match=r"set strategy\.rounds"):
        start()
    inner.rounds = 1
    assert value(start()) == pytest.approx(1)
