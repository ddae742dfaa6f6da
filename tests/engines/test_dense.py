"""Plain dense stacks, which are neither tried nor run under `vmap`, and what short runs load."""

import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

import byzlab
from byzlab.data.dataset import Split
from byzlab.engines import traits
from byzlab.engines.dense import dense_layers
from byzlab.engines.dispatch import FlopCounter
from byzlab.objectives.classification import Classification
from tests.conftest import ROOT


class OwnLinear(nn.Linear):
    pass


def stack(*middle):
    return nn.Sequential(nn.Flatten(), nn.Linear(6, 5), *middle, nn.Linear(5, 3))


def hooked():
    model = stack()
    model[1].register_forward_hook(lambda _, __, outputs: 2 * outputs)
    return model


def frozen():
    model = stack()
    model[1].bias.requires_grad_(False)
    return model


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Sequential(nn.Flatten(), nn.Linear(6, 3)),
        lambda: stack(nn.ReLU(), nn.Sequential(nn.Linear(5, 5), nn.ReLU())),
        lambda: stack().append(nn.ReLU()),
        lambda: stack(nn.Linear(5, 5, bias=False)),
    ],
)
def test_the_traits_are_those_that_a_trial_finds(make, monkeypatch):
    model, objective = make(), Classification()
    objective.num_classes = 3
    samples = Split(torch.randn(8, 2, 3), torch.arange(8) % 3)
    known = traits.inspect_model(model, samples, objective)
    monkeypatch.setattr(traits, "dense_layers", lambda *_: None)
    assert known.dense is not None
    assert replace(known, dense=None) == traits.inspect_model(model, samples, objective)


@pytest.mark.parametrize(
    "make",
    [
        hooked,
        frozen,
        lambda: stack(nn.Tanh()),
        lambda: stack(OwnLinear(5, 5)),
        lambda: stack(*[nn.Linear(5, 5)] * 2),
        lambda: stack(nn.Linear(4, 5)),
        lambda: nn.Sequential(nn.ReLU(), stack()),
        lambda: nn.Sequential(nn.Linear(3, 3), nn.Flatten()),
    ],
)
def test_anything_else_is_tried(make):
    assert dense_layers(make(), torch.randn(4, 2, 3)) is None


def test_flops_are_torchs():
    encoder = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    model = nn.Sequential(nn.Conv1d(2, 3, 3), encoder, nn.LSTM(4, 5))
    with FlopCounterMode(display=False) as theirs:
        model(torch.randn(4, 2, 6))[0].sum().backward()
    with FlopCounter() as ours:
        model(torch.randn(4, 2, 6))[0].sum().backward()
    assert ours.total == theirs.get_total_flops() > 0


@pytest.mark.parametrize(
    "settings",
    ["", "local.momentum=0.9 local.weight_decay=0.1", "local.batch_size=75 local.proximal=0.1"],
)
def test_a_clients_bits_do_not_depend_on_its_cohort(settings):
    simulation = byzlab.build(["partition=dirichlet", "partition.alpha=0.2", *settings.split()])
    train, model = simulation.population.train, simulation.server.model
    work = simulation.workload.default_instruction
    together = train(1, model, dict.fromkeys(range(20), work)).deltas
    alone = torch.cat([train(1, model, {client: work}).deltas for client in range(20)])
    assert torch.equal(together, alone)


@pytest.mark.slow
def test_short_runs_load_no_compiler():
    runs = [
        "",
        "model=lenet per_round=2",
        "model.dropout=0.5",
        "num_clients=100 num_byzantine=5 attack=alie pre=nnm aggregator=bulyan",
    ]
    program = (
        "import sys, byzlab\n"
        f"for run in {runs}: byzlab.build(run.split()).step()\n"
        "print({'numba', 'llvmlite', 'sympy', 'torch._dynamo'} & set(sys.modules))"
    )
    loaded = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True)
    assert loaded.stdout == b"set()\n", loaded.stderr
