"""HIDRA.

Choudhary, Kolluri and Saxena, "Attacking Byzantine Robust Aggregation in High Dimensions", IEEE
S&P 2024.
"""

import math
from typing import Literal

import torch
from torch import Tensor

from byzlab.config.ranges import Positive

from .base import Attack, Sees, View
from .support.vectors import unit

_ALLOWANCE = math.sqrt(20) - 1  # of the threshold: the variance that the attackers may add
_MARGIN = 1.1
_DECOY, _FOLLOWERS = 2000.0, 40.0  # in mean distances from the honest mean


class Hidra(Attack):
    """Shifts the mean as far back as a spectral filter's variance threshold lets through.

    By default `threshold` is 1.1 times the honest updates' largest variance in any direction.
    `against=dnc` is the form for a rule that removes only along the top singular vector: one
    attacker is a decoy in a random half of the coordinates, and the others use the other half.
    """

    sees = Sees.ALL_UPDATES
    trains = False

    def __init__(
        self, against: Literal["filter", "dnc"] = "filter", threshold: Positive | None = None
    ) -> None:
        if against == "dnc" and threshold is not None:
            raise ValueError("threshold has no effect with against=dnc")
        self.against, self.threshold = against, threshold

    def craft(self, view: View) -> Tensor:
        mean = view.honest_moments()[0]
        offsets = (view.honest - mean).nan_to_num_(0.0, 0.0, 0.0).double()
        if self.against == "dnc":
            return mean + offsets.norm(dim=1).mean().to(mean) * self._decoyed(view)
        variance = float(torch.linalg.eigvalsh(offsets @ offsets.T)[-1]) / len(offsets)
        threshold, share = self.threshold or _MARGIN * max(variance, 0), len(view.ids) / view.n
        length = math.sqrt(_ALLOWANCE * threshold / (share**2 + share * (1 - share) ** 2))
        view.log["gamma"] = length
        return mean - length * unit(mean)

    def _decoyed(self, view: View) -> Tensor:
        zeros = view.zeros()
        half = zeros.new_tensor(view.keys.rng("hidra", view.round).integers(2, size=len(zeros)))
        followers = [_FOLLOWERS * unit(1 - half)] * (len(view.ids) - 1)
        return torch.stack([_DECOY * unit(half), *followers])
