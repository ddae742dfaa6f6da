"""The attack tailored to the aggregation rule.

Shejwalkar and Houmansadr, "Manipulating the Byzantine: Optimizing Model Poisoning Attacks and
Defenses for Federated Learning", NDSS 2021.
"""

from typing import Annotated

from pydantic import Field
from torch import Tensor

from byzlab.config.ranges import Count

from .adaptive import _SMALLEST_SCALE, ScaleSearch
from .base import View
from .min_max import Direction, perturbation


class AgrTailored(ScaleSearch):
    """Sends mean + gamma * p, for the gamma that moves the defence's aggregate furthest.

    p is as in Min-Max. The search measures gamma * |p| in lengths of the honest deviation, so
    `limit` means the same for every model and direction.
    """

    def __init__(
        self,
        direction: Direction = "sign",
        limit: Annotated[float, Field(gt=_SMALLEST_SCALE, allow_inf_nan=False)] = 100.0,
        grid: Annotated[int, Field(ge=2)] = 7,
        refinements: Count = 4,
    ) -> None:
        super().__init__(limit, grid, refinements)
        self.direction = direction

    def craft(self, view: View) -> Tensor:
        mean, deviation = view.honest_moments()
        push = perturbation(self.direction, mean, deviation)
        spread, size, length = (float(v.double().norm()) for v in (deviation, mean, push))
        unit = (spread or size) / (length or 1.0)
        scale = self._best_scale(view, mean, lambda scale: mean + scale * unit * push, (1,))
        gamma = view.log["gamma"] = scale * unit
        return mean + gamma * push
