"""ResNet-18 and ResNet-20 for small images.

He, Zhang, Ren and Sun, "Deep Residual Learning for Image Recognition", CVPR 2016.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from torch import Tensor, nn

from byzlab.config.ranges import PositiveCount
from byzlab.errors import InputError
from byzlab.models.convolutional import image_shape

Norm = Callable[[int], nn.Module]

_DEFAULT_GROUPS = 2


def resnet18(
    input_shape: Sequence[int],
    num_classes: int,
    norm: Literal["group", "batch"] = "group",
    groups: PositiveCount | None = None,
    width: PositiveCount = 64,
) -> nn.Module:
    """The form that is usual on CIFAR: the stem is one 3x3 convolution, with no pooling."""
    return _resnet(input_shape, num_classes, norm, groups, width, stages=4, blocks=2)


def resnet20(
    input_shape: Sequence[int],
    num_classes: int,
    norm: Literal["group", "batch"] = "group",
    groups: PositiveCount | None = None,
    width: PositiveCount = 16,
) -> nn.Module:
    """The paper's network for CIFAR, but with 1x1 convolutions in the two shortcuts that widen."""
    return _resnet(input_shape, num_classes, norm, groups, width, stages=3, blocks=3)


def _resnet(
    input_shape: Sequence[int],
    num_classes: int,
    norm: str,
    groups: int | None,
    width: int,
    stages: int,
    blocks: int,
) -> nn.Module:
    if norm == "batch" and groups is not None:
        raise InputError("model.groups has no effect with model.norm=batch")
    normalise: Norm = nn.BatchNorm2d
    if norm == "group":
        normalise = partial(nn.GroupNorm, groups or _DEFAULT_GROUPS)
    layers = [_convolution(image_shape(input_shape)[0], width, 3, 1, normalise), nn.ReLU(True)]
    inputs = width
    for outputs in (width << stage for stage in range(stages) for _ in range(blocks)):
        layers.append(_Block(inputs, outputs, normalise))
        inputs = outputs
    pooling = nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*layers, *pooling, nn.Linear(inputs, num_classes))


class _Block(nn.Module):
    """A block that widens also halves the image."""

    def __init__(self, inputs: int, outputs: int, norm: Norm) -> None:
        super().__init__()
        widens = inputs != outputs
        self.stride = 2 if widens else 1
        self.first = _convolution(inputs, outputs, 3, self.stride, norm)
        self.second = _convolution(outputs, outputs, 3, 1, norm)
        self.shortcut = _convolution(inputs, outputs, 1, 1, norm) if widens else nn.Identity()

    def forward(self, images: Tensor) -> Tensor:
        # The same as a strided 1x1 convolution, whose backward pass crashes torch 2.13 on a CPU
        # when it has few channels in the channels-last format.
        skipped = self.shortcut(images[..., :: self.stride, :: self.stride])
        return self.second(self.first(images).relu_()).add_(skipped).relu_()


def _convolution(inputs: int, outputs: int, kernel: int, stride: int, norm: Norm) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    return nn.Sequential(layer, norm(outputs))
