"""The planner, sending the least that moves each coordinate's median all the way."""

from typing import Annotated, Any

from pydantic import Field
from torch import Tensor

from byzlab.config.ranges import PositiveCount

from ..base import View
from .attack import Planner
from .mixtures import median_limits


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
        return median_limits(known, view.n, push)
