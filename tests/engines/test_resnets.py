"""A ResNet trains in the batched engine, with Winograd's kernel, as in plain torch."""

from functools import wraps

import pytest
import torch
from torch import nn

import byzlab
from byzlab.engines import winograd_layers
from byzlab.engines.private_layers import without_private
from byzlab.engines.side_effects import tampering
from byzlab.engines.trial import mismatch

IMAGES = "dataset._target_=benchmarks.synthetic.images"
RESNET = [
    *(IMAGES, "model=resnet20", "model.norm=batch", "num_clients=2"),
    *(
        "+dataset.samples=100",
        "+dataset.shape=[3,16,16]",
        "local.steps=1",
        "local.batch_size=16",
        "local.lr=0.01",
    ),
]


@pytest.fixture
def kernel_calls(monkeypatch):
    calls, convolved = [], winograd_layers._convolved

    def counted(*arguments, **options):
        calls.append(options)
        return convolved(*arguments, **options)

    monkeypatch.setattr(winograd_layers, "_convolved", counted)
    return calls


def test_a_round_is_the_loop_engines_which_uses_no_kernel(kernel_calls):
    plain = byzlab.build([*RESNET, "engine=loop"])
    expected, loss = plain.server.run_round().updates, plain.evaluate()["loss"]
    assert not kernel_calls
    fast = byzlab.build(RESNET)
    found = fast.server.run_round().updates
    assert len(kernel_calls) == 2 * 2 * 16  # clients, directions, and layers of stride 1
    assert (found.deltas - expected.deltas).norm() < 0.02 * expected.deltas.norm()  # ReLUs flip.
    assert found.losses == pytest.approx(expected.losses, rel=1e-5)
    assert fast.evaluate()["loss"] == pytest.approx(loss, rel=1e-4)
    assert len(kernel_calls) > 2 * 2 * 16


def test_an_attack_can_still_differentiate_the_loss_twice():
    simulation = byzlab.build(RESNET)
    function, samples = simulation.workload.function(), simulation.workload.data.dataset.test
    batch = samples.inputs[:16], samples.labels[:16]
    weights = simulation.server.model.weights.clone().requires_grad_()
    [slope] = torch.autograd.grad(function.loss(weights, batch), weights, create_graph=True)
    assert (function.gradient(weights, batch) - slope).norm() < 0.02 * slope.norm()
    assert torch.autograd.grad(slope.square().sum(), weights)[0].norm() > 0


@pytest.mark.parametrize(
    ("owner", "name"), [(nn.Conv2d, "_conv_forward"), (nn.functional, "conv2d")]
)
def test_a_patch_of_torchs_convolution_is_not_bypassed(owner, name, monkeypatch):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, wraps(original)(lambda *given: 2 * original(*given)))
    simulation = byzlab.build(["model=resnet20", "num_clients=2"])
    assert f"{name} has been patched" in simulation.workload.traits.unbatchable


@pytest.mark.parametrize(
    ("owner", "name", "patch"),
    [(nn.ReLU, "forward", torch.no_grad()(nn.ReLU.forward)), (nn.functional, "relu", torch.tanh)],
)
def test_a_patch_that_is_made_of_torchs_own_code_counts_too(owner, name, patch, monkeypatch):
    assert tampering(nn.ReLU()) is None
    monkeypatch.setattr(owner, name, patch)
    assert f"{name} has been patched" in tampering(nn.ReLU())


def frozen_stem():
    stem = nn.Conv2d(1, 16, 3).requires_grad_(False)
    return nn.Sequential(stem, nn.GroupNorm(2, 16), nn.Flatten(), nn.LazyLinear(10))


def test_group_norm_after_frozen_layers_avoids_the_format_that_crashes_torch():
    simulation = byzlab.build(["model=custom", f"model._target_={__name__}.frozen_stem"])
    assert not simulation.workload.traits.channels_last and simulation.step()["loss"] > 0
    whole = byzlab.build(["model=resnet20", "model.width=4"]).workload
    assert whole.traits.channels_last
    assert not without_private(whole, ["0.0.weight"]).traits.channels_last


class Skewed(nn.Linear):
    """Its outputs are off by a share, on the inputs that `skew` has marked."""

    def __init__(self, shares):
        super().__init__(3, 2)
        self.shares = shares

    def forward(self, inputs):
        return super().forward(inputs[:, :3]) * (1 + self.shares[inputs.dtype] * inputs[:, 3:])


@pytest.mark.parametrize(
    ("single", "double", "is_taken"), [(0.005, 0, True), (0.005, 0.005, False), (0.5, 0, False)]
)
def test_only_a_small_gap_that_float64_closes_counts_as_rounding(single, double, is_taken):
    torch.manual_seed(0)
    model = Skewed({torch.float32: single, torch.float64: double})
    inputs = torch.cat([torch.randn(4, 3), torch.zeros(4, 1)], dim=1)

    def skew(batch):
        return batch + torch.tensor([0, 0, 0, 1])

    assert (mismatch(model, inputs, skew) is None) == is_taken


@pytest.mark.slow
def test_resnet18_with_batch_norm_can_be_batched():
    given = [IMAGES, "model=resnet18", "model.norm=batch", "num_clients=2"]
    for seed in (0, 2):
        assert byzlab.build([*given, f"seed={seed}"]).workload.traits.unbatchable is None
