"""Min-Max and Min-Sum.

Shejwalkar and Houmansadr, "Manipulating the Byzantine: Optimizing Model Poisoning Attacks and
Defenses for Federated Learning", NDSS 2021.
"""

from typing import Literal

import numpy as np
from torch import Tensor

from ..aggregators.kernels.distances import cosines, row_norms, squared_distances
from .base import Attack, Sees, View


class _Perturbation(Attack):
    """Sends mean + gamma * p, for the largest gamma that a constraint allows, solved exactly.

    p is the honest deviation (`std`; the paper subtracts it from gradients), or minus the mean's
    unit vector (`unit`) or sign (`sign`).
    """

    sees = Sees.ALL_UPDATES
    trains = False

    def __init__(self, direction: Literal["std", "unit", "sign"] = "std") -> None:
        self.direction = direction

    def craft(self, view: View) -> Tensor:
        mean, push = view.honest_moments()
        if self.direction == "sign":
            push = -mean.sign()
        elif self.direction == "unit":
            push = -mean / (float(row_norms(mean[None])[0]) or 1.0)
        length = float(row_norms(push[None])[0])
        gamma = self._reach(view.honest, mean, push) / length if 0 < length < np.inf else 0.0
        view.log["gamma"] = gamma
        return mean + gamma * push

    def _reach(self, honest: Tensor, mean: Tensor, push: Tensor) -> float:
        """The furthest distance from the mean, along `push`, that meets the constraint."""
        raise NotImplementedError


class MinMax(_Perturbation):
    """No honest row is further from it than the two furthest honest rows are from each other."""

    def _reach(self, honest: Tensor, mean: Tensor, push: Tensor) -> float:
        centred = honest - mean
        radii, diameter_squared = row_norms(centred), squared_distances(centred).max()
        along = cosines(centred, push) * radii
        # For each row, the larger root in t of t^2 - 2 t along + radius^2 = diameter^2.
        roots = along + np.sqrt((along**2 + diameter_squared - radii**2).clip(min=0))
        return max(0.0, float(roots.min()))


class MinSum(_Perturbation):
    """Its sum of squared distances to the honest rows is at most the largest honest row's."""

    def _reach(self, honest: Tensor, mean: Tensor, push: Tensor) -> float:
        # Any point's sum is a constant plus n times its squared distance from the mean.
        return float(row_norms(honest, mean).max())
