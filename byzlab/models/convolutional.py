"""Small convolutional networks."""

from collections.abc import Sequence

from torch import nn

from byzlab.errors import InputError


def lenet(input_shape: Sequence[int], num_classes: int) -> nn.Module:
    """LeNet-5 with ReLU and max pooling: 5x5 convolutions of 6 and 16, then 120 and 84 units.

    As in the original, a 28x28 image is padded to 32x32. Below 12x12 the second convolution is
    padded too.
    """
    if len(input_shape) != 3 or min(input_shape[1:]) < 4:
        raise InputError(f"lenet needs images of at least 4x4, not inputs of {list(input_shape)}")
    channels, height, width = input_shape
    first = 2 if min(height, width) < 32 else 0
    second = 2 if min(height, width) < 12 else 0
    height, width = (((s + 2 * first - 4) // 2 + 2 * second - 4) // 2 for s in (height, width))
    # Pooling before the ReLU gives the same values for a quarter of the ReLU's work.
    return nn.Sequential(
        nn.Conv2d(channels, 6, 5, padding=first),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(6, 16, 5, padding=second),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(16 * height * width, 120),
        nn.ReLU(),
        nn.Linear(120, 84),
        nn.ReLU(),
        nn.Linear(84, num_classes),
    )
