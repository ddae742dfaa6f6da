"""An update that is not finite."""

import math

from torch import Tensor

from .base import Attack, View


class NonFinite(Attack):
    """Sends NaN, or infinity, in every coordinate."""

    trains = False

    def __init__(self, infinite: bool = False) -> None:
        self.infinite = infinite

    def craft(self, view: View) -> Tensor:
        return view.zeros().fill_(math.inf if self.infinite else math.nan)
