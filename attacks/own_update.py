"""Attacks on a client's own update, as in Gupta, Luo, Ngo and Das (MUD-HoG), ESORICS 2022."""

import torch
from torch import Tensor

from attacks.base import Attack, View
from byzlab.config.ranges import NonNegative
from byzlab.core.randomness import normal_like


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
        noise = torch.stack([normal_like(view.own[0], view.rng(client)) for client in view.ids])
        return view.own + self.std * noise
