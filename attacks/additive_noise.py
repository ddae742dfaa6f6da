"""Additive noise.

Gupta, Luo, Ngo and Das (MUD-HoG), ESORICS 2022.
"""

from torch import Tensor

from byzlab.config.ranges import NonNegative

from .base import Attack, View


class AdditiveNoise(Attack):
    """Adds Gaussian noise of deviation `std` to each coordinate of its update."""

    def __init__(self, std: NonNegative = 0.01) -> None:
        self.std = std

    def craft(self, view: View) -> Tensor:
        return view.own + self.std * view.noise()
