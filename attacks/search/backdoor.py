"""The search, with a pixel backdoor as its goal."""

from typing import Annotated

from pydantic import Field

from byzlab.config.ranges import Count, PositiveCount, Share
from byzlab.data.dataset import Split

from ..backdoor import Backdoor
from ..base import View
from .attack import Search
from .goals import Goal, Implant


class SearchBackdoor(Search, Backdoor):
    """Trains on a trigger, then searches for updates that plant it and keep the accuracy."""

    per_receiver = True

    def __init__(
        self,
        target: Count = 0,
        poison_share: Share = 0.5,
        size: PositiveCount = 3,
        rehearsals: Annotated[int, Field(ge=8, le=100_000)] = 24,
        samples: PositiveCount = 256,
    ) -> None:
        Search.__init__(self, rehearsals, samples=samples)
        Backdoor.__init__(self, target, poison_share, size)

    def goal(self, view: View, samples: Split) -> Goal:
        marked = self.stamped_others(samples)
        return Implant(self.scene.model, samples, marked if len(marked) else samples)
