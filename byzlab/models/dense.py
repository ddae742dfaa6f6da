"""Models on the flattened input."""

from collections.abc import Sequence
from math import prod

from torch import nn

from byzlab.config.ranges import BelowOne, PositiveCount


def logistic_regression(input_shape: Sequence[int], num_classes: int) -> nn.Module:
    return mlp(input_shape, num_classes, hidden=())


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
