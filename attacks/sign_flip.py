"""The sign flip.

Gupta, Luo, Ngo and Das (MUD-HoG), ESORICS 2022.
"""

from torch import Tensor

from byzlab.config.ranges import NonNegative

from .base import Attack, View


class SignFlip(Attack):
    """Sends -scale times its update."""

    def __init__(self, scale: NonNegative = 1.0) -> None:
        self.scale = scale

    def craft(self, view: View) -> Tensor:
        return view.own * -self.scale
