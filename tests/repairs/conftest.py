import re
import sys

import pytest

import byzlab

OWN = '''
import torch
from byzlab import Repair


class Halve(Repair):
    @torch.no_grad()
    def repair(self, model, context):
        for parameter in model.parameters():
            parameter.mul_(0.5)


class Silence(Repair):
    """The model then answers 3 to everything."""

    @torch.no_grad()
    def repair(self, model, context):
        model[-1].weight.zero_()
        model[-1].bias.copy_(torch.eye(10)[3])


class Restless(Repair):
    """It keeps state in three places, draws from two generators, and spoils its root set."""

    root_size = 20
    everywhere = 0

    def __init__(self):
        self.calls = 0

    @torch.no_grad()
    def repair(self, model, context):
        self.calls += 1
        Restless.everywhere += 1
        self.state["rounds"] = self.state.get("rounds", 0) + context.round
        count = self.calls + self.state["rounds"] + context.rng.random()
        model[-1].bias.add_(count * torch.randn(10) * context.root_data.inputs.std() / 100)
        context.root_data.inputs.mul_(2)


class Spy(Repair):
    def __init__(self, root_size=100):
        self.root_size = root_size

    def prepare(self, model, context):
        self.state["root"] = context.root_data.inputs

    def repair(self, model, context):
        pass


class Narrow(Repair):
    def repair(self, model, context):
        model[-1] = torch.nn.Linear(64, 9)


class Swap(Repair):
    def repair(self, model, context):
        model[0] = torch.nn.Flatten(-3)


class Hook(Repair):
    def repair(self, model, context):
        model[-1].register_forward_hook(lambda layer, inputs, outputs: outputs * 0)


class Fresh(Repair):
    def repair(self, model, context):
        return context.new_model()


class Bare(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(64, 10))

    def forward(self, inputs):
        return inputs.flatten(1) @ self.weight


def _hidden(wrap=lambda layer: layer):
    first, last = wrap(torch.nn.Linear(64, 8)), torch.nn.Linear(8, 10)
    return torch.nn.Sequential(torch.nn.Flatten(), first, torch.nn.BatchNorm1d(8), last)


def normed():
    return _hidden(torch.nn.utils.parametrizations.weight_norm)


def scripted():
    return torch.jit.script(_hidden())


class Rootless(Repair):
    def repair(self, model, context):
        context.root_data


class Empty(Repair):
    pass
'''


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """A user's --config-dir, with an option of `repair` for each class above."""
    folder = tmp_path / "mine"
    (folder / "repair").mkdir(parents=True)
    (folder / "my_repairs.py").write_text(OWN)
    for name in re.findall(r"class (\w+)\(Repair\)", OWN):
        option = f"_target_: my_repairs.{name}\nevery: null\n"
        (folder / "repair" / f"{name.lower()}.yaml").write_text(option)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield folder
    sys.modules.pop("my_repairs", None)


@pytest.fixture
def build(mine):
    small = "model=logreg", "num_clients=5", "local.steps=3", "rounds=2"
    return lambda *overrides: byzlab.build([*small, *overrides], mine)


@pytest.fixture
def play(build):
    """A whole run in memory, with its rows and its summary."""

    def play(*overrides):
        simulation, rows = build(*overrides), []
        while not simulation.done:
            rows.append(simulation.step())
        return simulation, rows, simulation.summarise(rows)

    return play
