"""LeNet with BatchNorm, as a user would bring it: a CNN with buffers that is quick to train."""

from collections.abc import Sequence

from torch import nn

from byzlab.models import convolutional


def lenet(input_shape: Sequence[int], num_classes: int) -> nn.Module:
    model = nn.Sequential()
    for layer in convolutional.lenet(input_shape, num_classes).children():
        model.append(layer)
        if isinstance(layer, nn.Conv2d):
            model.append(nn.BatchNorm2d(layer.out_channels))
    return model
