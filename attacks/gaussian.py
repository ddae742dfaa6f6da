"""Noise in place of an update, and the free rider."""

from torch import Tensor

from byzlab.config.ranges import NonNegative

from .base import Attack, View


class Gaussian(Attack):
    """Sends Gaussian noise of deviation `std`, and doesn't train. With 0 it is a free rider."""

    trains = False

    def __init__(self, std: NonNegative = 1.0) -> None:
        self.std = std

    def craft(self, view: View) -> Tensor:
        return self.std * view.noise() if self.std else view.zeros()
