import pytest
import torch

import byzlab

NETWORK = """
from math import prod
from torch import nn

class Net(nn.Module):
    def __init__(self, input_shape, num_classes, width: int):
        super().__init__()
        self.first, self.last = nn.Linear(prod(input_shape), width), nn.Linear(width, num_classes)

    def forward(self, images):
        return self.last(self.first(images.flatten(1)).tanh())
"""


@pytest.mark.parametrize("norm", ["group", "batch"])
@pytest.mark.parametrize("stacks", ["one client each", "stacked"])
@pytest.mark.slow
def test_resnet_agrees_between_engines(norm, stacks, monkeypatch):
    if stacks == "stacked":  # as on a GPU
        monkeypatch.setattr("byzlab.engines.batched.BatchedEngine._stack_height", lambda *_: 3)

    def updates(engine):
        model = ["model=resnet18", f"model.norm={norm}", "model.width=4", f"engine={engine}"]
        return byzlab.build([*model, "per_round=3", "local.steps=1"]).server.run_round().updates

    batched, loop = updates("batched"), updates("loop")
    assert loop.deltas.abs().amax(dim=1).min() > 1e-2
    torch.testing.assert_close(batched.deltas, loop.deltas, atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(dict(batched.buffers), dict(loop.buffers))


def test_a_users_module_runs_from_the_command_line_or_a_file(run, tmp_path):
    (tmp_path / "my_network.py").write_text(NETWORK)
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "mine.yaml").write_text("_target_: my_network.Net\nwidth: 32\n")
    typed = "model=custom", "model._target_=my_network.Net", "+model.width=32"
    first, second = (
        run(*model, "rounds=3", "num_clients=2", config_dir=tmp_path).summary
        for model in (typed, ["model=mine"])
    )
    assert first["accuracy"] > 0.8
    assert first["model_sha256"] == second["model_sha256"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model=char_lstm", "char_lstm reads text"),
        ("model=custom model._target_=torch.nn.PReLU", "logits of shape"),
        ("model=custom model._target_=fractions.Fraction", "not an nn.Module"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(overrides, message):
    with pytest.raises(byzlab.InputError, match=message):
        byzlab.build(overrides.split())
