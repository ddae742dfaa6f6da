"""Models on the flattened input."""

from collections.abc import Sequence
from math import prod

from torch import Tensor, nn

from byzlab.config.ranges import BelowOne, PositiveCount


def logistic_regression(input_shape: Sequence[int], num_classes: int) -> nn.Module:
    return mlp(input_shape, num_classes, hidden=())


def linear(input_shape: Sequence[int], num_classes: int, bias: bool = False) -> nn.Module:
    """The linear model of convex optimisation. Two classes share one vector of weights."""
    is_binary = num_classes == 2
    layer = nn.Linear(prod(input_shape), 1 if is_binary else num_classes, bias)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return nn.Sequential(nn.Flatten(), layer, *[Margin()] * is_binary)


class Margin(nn.Module):
    """A score z as the logits (0, z), whose cross-entropy is the logistic loss."""

    def forward(self, scores: Tensor) -> Tensor:
        return nn.functional.pad(scores, (1, 0))


def mlp(
    input_shape: Sequence[int],
    num_classes: int,
    hidden: PositiveCount | Sequence[PositiveCount],
    dropout: BelowOne = 0.0,
    batch_norm: bool = False,
) -> nn.Sequential:
    """ReLU layers of the `hidden` widths, with any dropout after the last of them."""
    layers: list[nn.Module] = [nn.Flatten()]
    inputs = prod(input_shape)
    for width in [hidden] if isinstance(hidden, int) else hidden:
        norm = [nn.BatchNorm1d(width)] if batch_norm else []
        layers += [nn.Linear(inputs, width), *norm, nn.ReLU()]
        inputs = width
    if dropout:
        layers.append(nn.Dropout(dropout))
    return nn.Sequential(*layers, nn.Linear(inputs, num_classes))


def saga_mlp(input_shape: Sequence[int], num_classes: int, hidden: PositiveCount = 50) -> nn.Module:
    """As in the Byrd-SAGA authors' code: tanh on the inputs too, and a softmax before the loss."""
    layers = nn.Linear(prod(input_shape), hidden), nn.Tanh(), nn.Linear(hidden, num_classes)
    return nn.Sequential(nn.Flatten(), nn.Tanh(), *layers, nn.Softmax(dim=1))
