"""Winograd's layers against torch's convolution in float64."""

from copy import deepcopy

import pytest
import torch
from torch import nn

from byzlab.engines.winograd_layers import with_winograd

# A batch's shape, the output channels, and the layer's other arguments.
TAKEN = {
    "as in a ResNet": ((8, 16, 8, 8), 16, {"padding": 1, "bias": False}),
    "ragged tiles": ((5, 32, 7, 11), 48, {"padding": "same"}),
    "no padding": ((3, 48, 13, 10), 32, {}),
    "one tile an image": ((9, 16, 4, 4), 64, {"padding": 1}),
    "more channels than a block": ((19, 144, 4, 4), 160, {"padding": 1}),
}
LEFT = {
    "strided": ((8, 16, 16, 16), 16, {"stride": 2}),
    "dilated": ((8, 16, 12, 12), 16, {"dilation": 2}),
    "grouped": ((8, 32, 10, 10), 32, {"groups": 2}),
    "reflected": ((8, 16, 8, 8), 16, {"padding": 1, "padding_mode": "reflect"}),
    "padded one way": ((8, 16, 10, 8), 16, {"padding": (0, 1)}),
    "few inputs": ((8, 3, 8, 8), 16, {"padding": 1}),
    "odd outputs": ((8, 16, 8, 8), 20, {"padding": 1}),
    "tiny images": ((32, 16, 2, 2), 16, {"padding": 1}),
    "one image": ((16, 32, 32), 16, {"padding": 1}),
}


def layer_and_images(shape, outputs, options):
    torch.manual_seed(0)
    return nn.Conv2d(shape[-3], outputs, 3, **options), torch.randn(shape)


def values_and_gradients(layer, images):
    outputs = layer(images := images.clone().requires_grad_())
    slopes = torch.linspace(0, 1e4, outputs.numel()).sin().view(outputs.shape).to(outputs)
    leaves = [images, *(p for p in layer.parameters() if p.requires_grad)]
    return [outputs.detach(), *torch.autograd.grad(outputs, leaves, slopes)]


@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.parametrize("case", TAKEN)
def test_values_and_gradients_are_torchs_to_rounding(case, is_frozen, monkeypatch):
    layer, images = layer_and_images(*TAKEN[case])
    layer.requires_grad_(not is_frozen)
    expected = values_and_gradients(deepcopy(layer).double(), images.double())
    monkeypatch.delattr(nn.Conv2d, "_conv_forward")
    found = values_and_gradients(with_winograd(layer), images)
    for ours, exact in zip(found, expected, strict=True):
        assert (ours - exact).abs().max() < 2e-5 * exact.abs().max()


@pytest.mark.parametrize("case", LEFT)
def test_other_convolutions_stay_torchs_own(case):
    layer, images = layer_and_images(*LEFT[case])
    assert torch.equal(with_winograd(deepcopy(layer))(images), layer(images))


def test_a_blank_region_stays_exactly_zero_before_a_relu():
    layer, images = layer_and_images(*TAKEN["ragged tiles"])
    nn.init.zeros_(layer.bias)
    images[..., 1:] = 0
    assert not with_winograd(layer)(images)[..., 2:].any()


def test_a_model_may_call_vmap_itself():
    layer, images = layer_and_images(*TAKEN["ragged tiles"])
    torch.testing.assert_close(torch.vmap(with_winograd(layer))(images[None])[0], layer(images))


def test_an_overflow_stays_within_its_sample():
    layer, images = layer_and_images(*TAKEN["ragged tiles"])
    before = with_winograd(layer)(images)
    images[2] = torch.inf
    assert torch.equal(layer(images)[[0, 1, 3, 4]], before[[0, 1, 3, 4]])


def test_images_with_other_channels_get_torchs_error():
    layer, images = layer_and_images(*TAKEN["ragged tiles"])
    with pytest.raises(RuntimeError, match="to have 32 channels"):
        with_winograd(layer)(images[:, :16])
