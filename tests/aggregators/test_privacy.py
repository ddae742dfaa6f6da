"""The mechanisms against their definitions, and the summary against Opacus."""

import json

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

import byzlab
from aggregators import create
from byzlab import Client, InputError
from byzlab.algorithms.per_sample import ClippedGradients

opacus = pytest.importorskip("opacus")
pytestmark = pytest.mark.filterwarnings("ignore:Optimal order")

CLIENT, RECORD = "aggregator=dp_fedavg", "algorithm=dp_sgd"
SMALL = ["model.hidden=8", "num_clients=6"]


def epsilon(multiplier, rate, steps, delta=1e-5):
    accountant = opacus.accountants.RDPAccountant()
    for _ in range(steps):
        accountant.step(noise_multiplier=multiplier, sample_rate=rate)
    return accountant.get_epsilon(delta)


def cohorts(result):
    return [json.loads(line)["selected"] for line in (result.path / "rounds.jsonl").open()]


def test_dp_fedavg_divides_the_noisy_sum_by_the_expected_cohort():
    defence = create("dp_fedavg", bound=2, noise_multiplier=0.001)
    defence.needs.budget.expected_cohort = 4
    rows = torch.zeros(3, 20_000)
    rows[:, 0] = torch.tensor([1e30, 1, np.nan])
    delta = defence(rows, sizes=[1, 1000, 1])
    assert delta[0].item() == pytest.approx((2 + 1) / 4, abs=0.003)
    assert delta[1:].std().item() == pytest.approx(0.001 * 2 / 4, rel=0.03)


def test_dp_fedavg_samples_by_coins_and_noises_an_empty_round(run):
    given = ["aggregator.noise_multiplier=0.8", "aggregator.delta=1e-3", "aggregator.bound=0.1"]
    result = run(CLIENT, *SMALL, *given, "per_round=1", "rounds=40", "local.steps=1")
    summary, sizes = result.summary, list(map(len, cohorts(result)))
    assert min(sizes) == 0 and max(sizes) > 1 and 25 < sum(sizes) < 55
    assert not summary["rounds_skipped"] and not summary["rounds_idle"]
    assert summary["epsilon"] == pytest.approx(epsilon(0.8, 1 / 6, 40, 1e-3))
    assert (summary["delta"], summary["privacy_unit"]) == (1e-3, "client")


def test_dp_fedavg_meets_a_target(run):
    summary = run(CLIENT, *SMALL, "aggregator.epsilon=3", "per_round=3", "rounds=4").summary
    assert 2.99 <= summary["epsilon"] <= 3
    assert summary["epsilon"] == pytest.approx(epsilon(summary["noise_multiplier"], 0.5, 4))


@pytest.mark.parametrize("per_round", [6, 2])
@pytest.mark.slow
def test_dp_sgd_reports_its_most_exposed_client(per_round, run):
    given = [RECORD, *SMALL, "algorithm.epsilon=4", "partition=dirichlet", "aggregator=median"]
    given += ["local.batch_size=64", "rounds=3", f"per_round={per_round}"]
    result, shards = run(*given), byzlab.build(given).workload.data.shards
    joined, summary = np.bincount(np.concatenate(cohorts(result)), minlength=6), result.summary
    each = [
        epsilon(summary["noise_multiplier"], min(1, 64 / len(shard)), -(-len(shard) // 64) * count)
        for shard, count in zip(shards, joined, strict=True)
    ]
    assert summary["epsilon"] == pytest.approx(max(each))
    assert (3.99 if per_round == 6 else 0) < summary["epsilon"] <= 4


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.LSTM(8, 4, batch_first=True), nn.Linear(4, 10)

    def forward(self, inputs):
        return self.head(self.body(inputs[:, 0])[0][:, -1])


@pytest.mark.parametrize(
    "model",
    [
        ["model=lenet"],
        ["model=lenet", "engine=compiled"],
        ["model=custom", f"model._target_={__name__}.Recurrent"],
    ],
)
def test_each_sample_is_clipped_on_its_own(model):
    simulation = byzlab.build(model)
    module, batch = simulation.model(), simulation.workload.data.dataset.train.take(np.arange(7))
    gradients = []
    for inputs, label in zip(batch.inputs[1:], batch.labels[1:], strict=True):
        parts = torch.autograd.grad(
            cross_entropy(module(inputs[None])[0], label), module.parameters()
        )
        gradients.append(torch.cat([part.flatten() for part in parts]))
    bound = torch.stack(gradients).norm(dim=1).median().item()
    batch.inputs[0] = torch.nan
    found = ClippedGradients(simulation.workload).sum(
        simulation.server.model.weights,
        (batch.inputs, batch.labels),
        bound,
        np.random.default_rng(0),
    )
    torch.testing.assert_close(found, sum(g * min(1, bound / g.norm()) for g in gradients))


def test_a_dp_sgd_step_has_poisson_batches_and_the_stated_noise(monkeypatch):
    sizes = []

    def count(self, weights, batch, bound, rng):
        sizes.append(len(batch[1]))
        return torch.zeros_like(weights)

    monkeypatch.setattr(ClippedGradients, "sum", count)
    given = ["algorithm.bound=3", "algorithm.noise_multiplier=2", "local.batch_size=20"]
    report = byzlab.build([RECORD, *given, "num_clients=2", "local.steps=100"]).server.run_round()
    assert report.updates.deltas.std().item() == pytest.approx(0.1 * 6 / 20 * 10, rel=0.03)
    assert (np.mean(sizes), np.var(sizes)) == (pytest.approx(20, abs=1), pytest.approx(20, abs=6))


def test_dp_sgd_is_the_same_in_every_engine_and_keeps_dropout_and_poison():
    def deltas(*more):
        given = [RECORD, *SMALL, "local.steps=2", "model.dropout=0.5", "num_byzantine=1"]
        return byzlab.build([*given, "attack=label_flip", *more]).server.run_round().updates.deltas

    loop = deltas("engine=loop")
    for engine in ("batched", "compiled"):
        torch.testing.assert_close(deltas(f"engine={engine}"), loop)
    assert (deltas("engine=loop", "model.dropout=0.1") != loop).any(dim=1).all()
    assert (deltas("engine=loop", "attack.start=2") != loop).any(dim=1).sum() == 1


def test_dp_sgd_resumes(resumes):
    resumes(
        RECORD, *SMALL, "algorithm.epsilon=5", "local.steps=2", "per_round=3", "rounds=4", after=2
    )


class Own(Client):
    pass


@pytest.mark.parametrize(
    ("method", "given", "reason"),
    [
        (CLIENT, "selection=data_size per_round=3", "its own coin"),
        (CLIENT, "aggregator.weighting=size", "weights by size"),
        (CLIENT, "model.batch_norm=true", "BatchNorm"),
        (CLIENT, "schedule=asynchronous schedule.count=2", "displace"),
        (CLIENT, "per_round=3 schedule.over_selection=0.5", "displace"),
        (CLIENT, "pre=nnm", "pre-aggregator"),
        (CLIENT, "collection=secret_shared collection.groups=2", "see each update"),
        (CLIENT, "algorithm=scaffold", "replies"),
        (CLIENT, "instructions=cosine +instructions@instructions.base=by_size", "on the others"),
        (CLIENT, "early_stop.patience=1 evaluation.validation=0.2", "early stopping"),
        (CLIENT, "aggregator.epsilon=1 aggregator.noise_multiplier=1", "only one"),
        (CLIENT, "aggregator.epsilon=0.01", "below what the accountant can show"),
        (CLIENT, RECORD, "one epsilon"),
        (RECORD, "model.batch_norm=true", "BatchNorm"),
        (RECORD, "selection=power_of_choice per_round=2", "read losses"),
        (RECORD, "instructions=by_size", "number of steps"),
        (RECORD, "aggregator=flshield", "asks clients"),
        (RECORD, f"client._target_={__name__}.Own", "client of your own"),
    ],
)
def test_what_would_void_the_guarantee_is_refused(method, given, reason):
    with pytest.raises(InputError, match=reason):
        byzlab.build([method, *SMALL, *given.split()])
