"""Attacks that need no other client's update.

The first two are as in Gupta, Luo, Ngo and Das (MUD-HoG), ESORICS 2022.
"""

import math

from torch import Tensor

from byzlab.config.ranges import NonNegative

from .base import Attack, View


class SignFlip(Attack):
    """Sends -scale times its update."""

    def __init__(self, scale: NonNegative = 1.0) -> None:
        self.scale = scale

    def craft(self, view: View) -> Tensor:
        return view.own * -self.scale


class AdditiveNoise(Attack):
    """Adds Gaussian noise of deviation `std` to each coordinate of its update."""

    def __init__(self, std: NonNegative = 0.01) -> None:
        self.std = std

    def craft(self, view: View) -> Tensor:
        return view.own + self.std * view.noise()


class Gaussian(Attack):
    """Sends Gaussian noise of deviation `std`, and doesn't train. With 0 it is a free rider."""

    trains = False

    def __init__(self, std: NonNegative = 1.0) -> None:
        self.std = std

    def craft(self, view: View) -> Tensor:
        return self.std * view.noise() if self.std else view.zeros()


class NonFinite(Attack):
    """Sends NaN, or infinity, in every coordinate."""

    trains = False

    def __init__(self, infinite: bool = False) -> None:
        self.infinite = infinite

    def craft(self, view: View) -> Tensor:
        return view.zeros().fill_(math.inf if self.infinite else math.nan)
