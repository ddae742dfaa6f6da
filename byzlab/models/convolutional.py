"""Plain stacks of convolutions."""

from collections.abc import Sequence
from typing import TypeVar

from torch import nn

from byzlab.config.ranges import BelowOne, Count, PositiveCount
from byzlab.errors import InputError
from byzlab.models.dense import mlp

T = TypeVar("T")


def convnet(
    input_shape: Sequence[int],
    num_classes: int,
    channels: Sequence[PositiveCount],
    kernel: PositiveCount | Sequence[PositiveCount],
    hidden: PositiveCount | Sequence[PositiveCount],
    padding: Count | Sequence[Count] = 0,
    pool: bool | Sequence[bool] = True,
    relu: bool | Sequence[bool] = True,
    channel_dropout: BelowOne = 0.0,
    dropout: BelowOne = 0.0,
) -> nn.Module:
    """Convolutions, each with an optional 2x2 max pool and ReLU, then channel dropout and an `mlp`.

    `kernel`, `padding`, `pool` and `relu` take one value, or one for each convolution.
    """
    depth, height, width = image_shape(input_shape)
    layers: list[nn.Module] = []
    for outputs, size, border, pooled, rectified in zip(
        channels,
        _per_convolution(kernel, "kernel", len(channels)),
        _per_convolution(padding, "padding", len(channels)),
        _per_convolution(pool, "pool", len(channels)),
        _per_convolution(relu, "relu", len(channels)),
        strict=True,
    ):
        layers.append(nn.Conv2d(depth, outputs, size, padding=border))
        # Pooling before the ReLU gives the same values for a quarter of the ReLU's work.
        layers += [nn.MaxPool2d(2)] if pooled else []
        layers += [nn.ReLU()] if rectified else []
        depth, shrink = outputs, 2 if pooled else 1
        height, width = ((side + 2 * border - size + 1) // shrink for side in (height, width))
        if min(height, width) < 1:
            given = "x".join(map(str, input_shape[1:]))
            raise InputError(f"images of {given} are too small for this model's convolutions")
    if channel_dropout:
        layers.append(nn.Dropout2d(channel_dropout))
    return nn.Sequential(*layers, *mlp((depth, height, width), num_classes, hidden, dropout))


def lenet(input_shape: Sequence[int], num_classes: int) -> nn.Module:
    """LeNet-5 with ReLU and max pooling: 5x5 convolutions of 6 and 16, then 120 and 84 units.

    As in the original, a 28x28 image is padded to 32x32. Below 12x12 the second convolution is
    padded too.
    """
    side = min(image_shape(input_shape)[1:])
    padding = [2 if side < 32 else 0, 2 if side < 12 else 0]
    return convnet(input_shape, num_classes, [6, 16], 5, [120, 84], padding)


def image_shape(input_shape: Sequence[int]) -> tuple[int, int, int]:
    if len(input_shape) != 3:
        raise InputError(
            f"this model needs images of [channels, height, width], not inputs of "
            f"{list(input_shape)}: choose another model, such as mlp"
        )
    channels, height, width = input_shape
    return channels, height, width


def _per_convolution(values: T | Sequence[T], name: str, count: int) -> Sequence[T]:
    if not isinstance(values, Sequence):
        return [values] * count
    if len(values) != count:
        raise InputError(f"model.{name} lists {len(values)} values for {count} convolutions")
    return values
