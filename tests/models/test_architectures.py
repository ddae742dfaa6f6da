import pytest
import torch
from torch import nn
from torch.nn import functional

from byzlab import InputError
from byzlab.config.components import build
from byzlab.config.options import option_node

MNIST, CIFAR = (1, 28, 28), (3, 32, 32)


def make(name, shape, classes=10, **changes):
    node = {**option_node("model", name), **changes}
    return build(node, "model", input_shape=shape, num_classes=classes)


def weights_and_biases(*layers):
    return sum((fan_in + 1) * outputs for fan_in, outputs in layers)


FASHION = [(9, 24), (216, 24), (216, 48), (432, 48), (432, 96), (864, 96), (384, 10)]


@pytest.mark.parametrize(
    ("name", "shape", "changes", "count"),
    [
        ("logreg", MNIST, {}, 7_850),
        ("mlp", MNIST, {"hidden": [64, 30]}, weights_and_biases((784, 64), (64, 30), (30, 10))),
        ("lenet", MNIST, {}, 61_706),
        ("lenet", CIFAR, {}, 62_006),
        ("cnn", MNIST, {}, weights_and_biases((25, 20), (500, 50), (800, 500), (500, 10))),
        ("mudhog_mnist", (1, 32, 32), {}, 81_194),
        ("mudhog_fashion", MNIST, {}, weights_and_biases(*FASHION)),
        ("bucketing_cnn", MNIST, {}, 1_199_882),
        ("resnet18", CIFAR, {}, 11_173_962),
        ("resnet18", CIFAR, {"norm": "batch"}, 11_173_962),
    ],
)
def test_parameter_counts(name, shape, changes, count):
    model = make(name, shape, **changes)
    assert sum(p.numel() for p in model.parameters()) == count
    assert model(torch.randn(2, *shape)).shape == (2, 10)


def test_pooling_first_gives_the_values_of_relu_first():
    model, images = make("cnn", MNIST), torch.randn(3, *MNIST)
    first, second, hidden, output = (m for m in model if isinstance(m, nn.Conv2d | nn.Linear))
    maps = functional.max_pool2d(second(functional.max_pool2d(first(images).relu(), 2)).relu(), 2)
    assert torch.equal(model(images), output(hidden(maps.flatten(1)).relu()))


def test_the_bucketing_model_has_the_papers_layers():
    model = make("bucketing_cnn", MNIST)
    expected = "Conv2d ReLU Conv2d MaxPool2d Dropout2d Flatten Linear ReLU Dropout Linear"
    assert " ".join(type(layer).__name__ for layer in model) == expected
    assert (model[4].p, model[8].p) == (0.25, 0.5)


def test_images_need_not_be_square():
    assert make("cnn", (2, 17, 30), classes=3)(torch.randn(2, 2, 17, 30)).shape == (2, 3)


@pytest.mark.parametrize(("norm", "layer"), [("group", nn.GroupNorm), ("batch", nn.BatchNorm2d)])
def test_resnet_normalises_each_of_its_twenty_convolutions(norm, layer):
    model = make("resnet18", CIFAR, norm=norm, width=4)
    assert sum(isinstance(module, layer) for module in model.modules()) == 20
    assert model[:-3](torch.randn(2, *CIFAR)).shape == (2, 32, 4, 4)


def test_the_lstm_reads_the_whole_text_and_no_other_sample():
    model = make("char_lstm", (3,), classes=5, hidden=6)
    logits = model(torch.tensor([[0, 1, 2], [4, 1, 2], [0, 1, 3]], dtype=torch.uint8))
    assert len(logits.unique(dim=0)) == 3
    torch.testing.assert_close(model(torch.tensor([[4, 1, 2]]))[0], logits[1])


@pytest.mark.parametrize(
    ("name", "shape", "changes", "message"),
    [
        ("cnn", (1, 8, 8), {}, "images of 8x8 are too small"),
        ("cnn", MNIST, {"padding": [1]}, "model.padding lists 1 values for 2 convolutions"),
        ("lenet", (30,), {}, r"needs images .* not inputs of \[30\]"),
        ("resnet18", CIFAR, {"norm": "layer"}, "model.norm should be 'group' or 'batch'"),
        ("resnet18", CIFAR, {"norm": "batch", "groups": 4}, "model.groups has no effect"),
        ("resnet18", CIFAR, {"groups": 5}, "divisible"),
    ],
)
def test_bad_settings(name, shape, changes, message):
    with pytest.raises(InputError, match=message):
        make(name, shape, **changes)
