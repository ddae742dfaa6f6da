"""Users' own modules, and the engine that each of them gets."""

import logging

import pytest
import torch

import byzlab

MODELS = '''
import torch
from torch import nn
from torch.nn import functional


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.out = nn.Conv2d(1, 2, 3), nn.Linear(72, 10)

    def forward(self, x):
        return self.out(self.conv(x).flatten(1))


class Views(Plain):
    def forward(self, x):
        return self.out(self.conv(x).view(-1, 72))


class StridedShortcut(Plain):
    def __init__(self):
        super().__init__()
        self.conv = nn.Sequential(nn.Conv2d(1, 4, 3), nn.Conv2d(4, 8, 1, stride=2))


class GlobalDropout(Plain):
    def forward(self, x):
        return super().forward(functional.dropout(x, 0.5, self.training))


class Branches(Plain):
    def forward(self, x):
        return super().forward(x if x.sum() > 0 else -x)


class Irregular(nn.Module):
    """Frozen, tied and unused parameters, and batch statistics without a BatchNorm."""

    def __init__(self):
        super().__init__()
        self.frozen = nn.Linear(64, 10).requires_grad_(False)
        self.first, self.second, self.unused = (nn.Linear(10, 10) for _ in range(3))
        self.second.weight = self.first.weight

    def forward(self, x):
        hidden = self.frozen(x.flatten(1))
        return self.second(self.first(hidden - hidden.mean(dim=0)).tanh())


class TooNarrow(Plain):
    def forward(self, x):
        return super().forward(x)[:, :3]


class WrongSize(Plain):
    def forward(self, x):
        return self.out(x)
'''


@pytest.fixture
def build(tmp_path):
    (tmp_path / "own_models.py").write_text(MODELS)
    (tmp_path / "model").mkdir()

    def build(name, *overrides):
        (tmp_path / "model" / "own.yaml").write_text(f"_target_: own_models.{name}")
        common = ["model=own", "partition=dirichlet", "num_clients=5", "local.weight_decay=0.1"]
        return byzlab.build([*common, *overrides], config_dir=tmp_path)

    return build


@pytest.mark.parametrize("name", ["Plain", "Views", "StridedShortcut", "Irregular"])
def test_batchable_models_match_the_loop(name, build):
    auto, loop = build(name), build(name, "engine=loop")
    assert auto.population.engine.name == "batched"
    torch.testing.assert_close(*(s.server.run_round().updates.deltas for s in (auto, loop)))


@pytest.mark.parametrize("name", ["GlobalDropout", "Branches"])
def test_other_models_fall_back_and_repeat(name, build, caplog):
    with caplog.at_level(logging.INFO):
        first, second = build(name), build(name)
    assert "using the loop engine, since the model can't be batched" in caplog.text
    assert torch.equal(*(s.server.run_round().updates.deltas for s in (first, second)))
    with pytest.raises(byzlab.InputError, match="use engine=loop"):
        build(name, "engine=batched")


@pytest.mark.parametrize(
    ("name", "message"), [("TooNarrow", "must return logits"), ("WrongSize", "fails on")]
)
def test_a_model_that_does_not_fit_the_data_is_refused(name, message, build):
    with pytest.raises(byzlab.InputError, match=message):
        build(name)


def test_another_optimiser_gets_the_loop():
    # Adam's first step moves each weight that has a gradient by the learning rate.
    adam = "local.optimizer={_target_:torch.optim.Adam}"
    simulation = byzlab.build([adam, "local.steps=1", "local.lr=0.01", "model=logreg"])
    assert simulation.server.run_round().updates.deltas.abs().median() == pytest.approx(0.01, 1e-3)
    with pytest.raises(byzlab.InputError, match="momentum"):
        byzlab.build([adam, "local.momentum=0.9"])


@pytest.mark.parametrize(
    ("settings", "engine"),
    [
        ("model=lenet", "batched"),
        ("model=lenet rounds=1000", "compiled"),
        ("model=lenet rounds=1000 per_round=1", "batched"),
        ("model=lenet local.epochs=30", "compiled"),
        ("rounds=1000", "batched"),
        ("rounds=1000000", "compiled"),
        ("rounds=1000000 model.hidden=1000", "compiled"),
        ("rounds=1000000 model.hidden=1000 model.batch_norm=true", "batched"),
    ],
)
def test_auto_compiles_a_run_that_repays_it(settings, engine):
    assert byzlab.build(settings.split()).population.engine.name == engine


def test_naming_the_compiled_engine_says_what_stops_it():
    with pytest.raises(byzlab.InputError, match=r"BatchNorm1d.*use engine=auto"):
        byzlab.build(["model.batch_norm=true", "engine=compiled"])
