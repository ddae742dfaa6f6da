"""The kernels' logits, loss and gradient, against autograd in float64."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from byzlab.core.layout import Layout
from byzlab.engines.compiled import machine as machine_module
from byzlab.engines.compiled.machine import Machine
from byzlab.engines.compiled.translation import Untranslatable, translate
from byzlab.engines.dropout import dropout_keys, key_dropout, layer_key
from byzlab.errors import InputError

Conv, Linear, Pool, ReLU, Flat = nn.Conv2d, nn.Linear, nn.MaxPool2d, nn.ReLU, nn.Flatten

# An input shape, and the layers before the last linear one.
STACKS = {
    "narrower than a register": ((3,), lambda: [Linear(3, 2), ReLU()]),
    "longer than a stretch": ((2101,), lambda: [Linear(2101, 29), ReLU(), nn.Dropout(0.4)]),
    "mostly dropped": ((5,), lambda: [Linear(5, 200), Linear(200, 30), ReLU(), nn.Dropout(0.7)]),
    "layers before any weight": ((2, 5), lambda: [ReLU(), nn.Dropout1d(0.3), Flat()]),
    "nested": ((9,), lambda: [nn.Sequential(Linear(9, 50), nn.Sequential(ReLU())), Linear(50, 7)]),
    "a pool that drops an edge": (
        (1, 14, 13),
        lambda: [Conv(1, 6, 3), ReLU(), Pool(2), Conv(6, 16, 3), Pool(2), ReLU()],
    ),
    "odd edges and oblong kernels": (
        (3, 9, 8),
        lambda: [Conv(3, 20, (3, 2)), ReLU(), Conv(20, 50, (2, 5), padding=(0, 1)), ReLU()],
    ),
    "one output pixel": ((2, 5, 5), lambda: [Conv(2, 9, 5), ReLU(), Conv(9, 3, 1)]),
    "winograd, pooled": (
        (1, 11, 13),
        lambda: [Conv(1, 32, 3), ReLU(), Conv(32, 64, 3), Pool(2), nn.Dropout2d(0.25)],
    ),
    "winograd, padded": (
        (17, 6, 10),
        lambda: [Conv(17, 20, 3, padding=1), nn.Dropout(0.2), Conv(20, 5, 3, padding=1), ReLU()],
    ),
    "small patches, unpooled": ((2, 9, 7), lambda: [Conv(2, 6, (5, 4)), ReLU()]),
    "too odd for winograd": ((16, 7, 6), lambda: [Conv(16, 8, 3), ReLU()]),
    "several strips": ((1, 20, 70), lambda: [Conv(1, 40, 1), ReLU(), Conv(40, 4, 3), Pool(2)]),
}
GUARD = 64


def stack(name):
    shape, layers = STACKS[name]
    torch.manual_seed(0)
    body = nn.Sequential(*layers(), Flat())
    model = nn.Sequential(*body, Linear(body(torch.zeros(1, *shape)).shape[1], 5))
    key_dropout(model)
    return model, torch.randn(70, *shape), torch.randint(5, (70,))


@pytest.fixture
def guarded(monkeypatch):
    """Memory that starts as NaN, between guards: a stray read or write shows."""
    blocks = []

    def floats(count):
        blocks.append(np.full(count + 2 * GUARD, 7, np.float32))
        blocks[-1][GUARD:-GUARD] = np.nan
        return blocks[-1][GUARD:-GUARD]

    monkeypatch.setattr(machine_module, "floats", floats)
    yield floats
    assert all((block[:GUARD] == 7).all() and (block[-GUARD:] == 7).all() for block in blocks)


@pytest.mark.parametrize("batch", [1, 13])
@pytest.mark.parametrize("name", STACKS)
def test_a_gradient_is_autograds(name, batch, guarded):
    model, inputs, labels = stack(name)
    layout, samples = Layout(model), np.random.default_rng(0).permutation(20)[:batch]
    program, reference = translate(model, layout, inputs), deepcopy(model).double()
    for buffer, key in dropout_keys(model, [5], torch.device("cpu")).items():
        reference.get_buffer(buffer).copy_(key[0])
    machine, gradient = Machine(program), guarded(layout.size)
    weights, data = layout.read(model).weights.numpy(), machine.checked(inputs, labels)
    for step in range(2):
        reference.zero_grad()
        expected = functional.cross_entropy(reference(inputs[samples].double()), labels[samples])
        expected.backward()
        keys = np.array([layer_key(5, n, step) for n in range(program.dropouts)], np.int64)
        loss = machine.differentiate(weights, data, samples, keys, gradient)
        assert loss == pytest.approx(expected.item(), rel=1e-5)
        slopes = layout.flatten({name: p.grad for name, p in reference.named_parameters()})
        np.testing.assert_allclose(gradient, slopes, rtol=1e-4, atol=2e-6)


@pytest.mark.parametrize("name", STACKS)
def test_logits_are_the_models_in_evaluation(name, guarded):
    model, inputs, _ = stack(name)
    layout = Layout(model)
    machine = Machine(translate(model, layout, inputs))
    for count in (3, 70, 0):
        logits = machine.logits(layout.read(model).weights, inputs[:count])
        torch.testing.assert_close(logits, model.eval()(inputs[:count]))


def test_a_nan_passes_through_the_pool_and_the_relu():
    model, inputs, _ = stack("a pool that drops an edge")
    inputs[1, 0, 3, 3] = np.nan
    layout = Layout(model)
    logits = Machine(translate(model, layout, inputs)).logits(
        layout.read(model).weights, inputs[:3]
    )
    assert logits.isnan().all(dim=1).tolist() == [False, True, False]


def test_data_that_does_not_fit_is_refused():
    model, inputs, labels = stack("nested")
    machine = Machine(translate(model, Layout(model), inputs))
    for wrong in (labels + 1, labels - 1, labels[1:]):
        with pytest.raises(InputError, match="one label, from 0 to 4"):
            machine.checked(inputs, wrong)
    with pytest.raises(InputError, match=r"shape \[9\], not \[8\]"):
        machine.checked(inputs[:, 1:], labels)
    weights = Layout(model).read(model).weights
    with pytest.raises(InputError, match="takes 897 float32 weights, not 896"):
        machine.logits(weights[1:], inputs)
    data, no_keys = machine.checked(inputs, labels), np.zeros(0, np.int64)
    for sample in (-1, len(inputs)):
        with pytest.raises(IndexError, match="outside the data"):
            machine.differentiate(weights.numpy(), data, np.array([sample]), no_keys, None)


def hooked(layer):
    layer.register_forward_hook(lambda _, __, outputs: 2 * outputs)
    return layer


class Doubling(nn.ReLU):
    def forward(self, inputs):
        return 2 * inputs


@pytest.mark.parametrize(
    "layers",
    [
        [Conv(2, 2, 3, stride=2)],
        [Conv(2, 2, 3, dilation=2)],
        [Conv(2, 2, 3, groups=2)],
        [Conv(2, 2, 3, padding=1, padding_mode="reflect")],
        [Conv(2, 2, 3, padding="same")],
        [Conv(2, 2, 3, bias=False)],
        [Conv(2, 2, 3), Conv(2, 2, 3).requires_grad_(False)],
        [Conv(2, 2, 3)] * 2,
        [Conv(2, 2, 3), Pool(3)],
        [Conv(2, 2, 3), Pool(2, stride=1)],
        [Conv(2, 2, 3), Pool(2, ceil_mode=True)],
        [Conv(2, 2, 3), Pool(2), Pool(2)],
        [Conv(2, 2, 3), Doubling()],
        [Conv(2, 2, 3), Flat(2)],
        [hooked(Conv(2, 2, 3))],
        [Conv(2, 2, 3).double()],
        [Linear(9, 2)],
    ],
)
def test_what_the_kernels_would_get_wrong_is_refused(layers):
    model = nn.Sequential(*layers)
    with pytest.raises(Untranslatable):
        translate(model, Layout(model), torch.zeros(1, 2, 9, 9))
