"""The planner, sending the least that moves each coordinate's median all the way."""

from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from byzlab.config.ranges import PositiveCount

from ...aggregators.kernels.order import mean_of_ranks
from ..base import View
from .attack import Planner


class PlannerMedian(Planner):
    """Sends the honest value at which each coordinate's median stops following the planned push.

    Anything further out would move the median no more, and would stand out to a detector.
    """

    def __init__(
        self, horizon: Annotated[int, Field(ge=1, le=1000)] = 30, samples: PositiveCount = 160
    ) -> None:
        super().__init__("all_updates", horizon, samples)

    def unrehearsed(
        self, view: View, memory: dict[str, Any], known: Tensor, push: Tensor, step: Tensor
    ) -> Tensor:
        last = len(known) - 1
        high = min(last, view.n // 2)
        above, below = (mean_of_ranks(known, range(at, at + 1)) for at in (high, last - high))
        return torch.where(push > 0, above, below)
