"""Inner product manipulation.

Xie, Koyejo and Gupta, "Fall of Empires: Breaking Byzantine-tolerant SGD by Inner Product
Manipulation", UAI 2019.
"""

from torch import Tensor

from byzlab.config.ranges import NonNegative

from .base import Attack, Sees, View


class Ipm(Attack):
    """Sends -epsilon times the honest mean."""

    sees = Sees.ALL_UPDATES
    trains = False

    def __init__(self, epsilon: NonNegative = 0.1) -> None:
        self.epsilon = epsilon

    def craft(self, view: View) -> Tensor:
        return view.honest_moments()[0] * -self.epsilon
