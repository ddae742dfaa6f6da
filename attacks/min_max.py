"""Min-Max and Min-Sum.

Shejwalkar and Houmansadr, "Manipulating the Byzantine: Optimizing Model Poisoning Attacks and
Defenses for Federated Learning", NDSS 2021.
"""

from typing import Literal

import numpy as np
from torch import Tensor

from ..aggregators.kernels.distances import cosines, row_norms, squared_distances
from .base import View
from .support.knowledge import FullKnowledge, PartialKnowledge

Direction = Literal["std", "unit", "sign"]


def perturbation(direction: Direction, mean: Tensor, deviation: Tensor) -> Tensor:
    """The deviation (the paper subtracts it from gradients), or minus the mean's unit or sign."""
    if direction == "unit":
        return -mean / (float(row_norms(mean[None])[0]) or 1.0)
    return deviation if direction == "std" else -mean.sign()


def reach_within_diameter(radii: np.ndarray, along: np.ndarray, diameter_squared: float) -> float:
    """How far a point can move from some rows' mean, and stay within their diameter of each.

    The rows lie `radii` from the mean, and `along` ahead of it in the direction of the move.
    """
    # For each row, the larger root in t of t^2 - 2 t along + radius^2 = diameter^2.
    roots = along + np.sqrt((along**2 + diameter_squared - radii**2).clip(min=0))
    return max(0.0, float(roots.min()))


class _Perturbation(FullKnowledge):
    """Sends mean + gamma * p, for the largest gamma that a constraint allows, solved exactly."""

    def __init__(self, direction: Direction = "std") -> None:
        self.direction = direction

    def craft(self, view: View) -> Tensor:
        mean, deviation = self._known_moments(view)
        push = perturbation(self.direction, mean, deviation)
        length = float(row_norms(push[None])[0])
        rows = self._known_rows(view)
        gamma = self._reach(rows, mean, push) / length if 0 < length < np.inf else 0.0
        view.log["gamma"] = gamma
        return mean + gamma * push

    def _reach(self, honest: Tensor, mean: Tensor, push: Tensor) -> float:
        """The furthest distance from the mean, along `push`, that meets the constraint."""
        raise NotImplementedError


class MinMax(_Perturbation):
    """Perturbs the honest mean, within the largest distance between two honest updates."""

    def _reach(self, honest: Tensor, mean: Tensor, push: Tensor) -> float:
        centred = honest - mean
        radii, diameter_squared = row_norms(centred), squared_distances(centred).max()
        return reach_within_diameter(radii, cosines(centred, push) * radii, diameter_squared)


class MinSum(_Perturbation):
    """Perturbs the honest mean, within the largest honest sum of squared distances."""

    def _reach(self, honest: Tensor, mean: Tensor, push: Tensor) -> float:
        # Any point's sum is a constant plus n times its squared distance from the mean.
        return float(row_norms(honest, mean).max())


class MinMaxPartial(PartialKnowledge, MinMax):
    """With the attackers' own updates in place of the honest ones."""


class MinSumPartial(PartialKnowledge, MinSum):
    """With the attackers' own updates in place of the honest ones."""
