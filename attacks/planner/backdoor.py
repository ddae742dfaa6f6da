"""The planner, with a pixel backdoor as its goal."""

from typing import Annotated

from pydantic import Field
from torch import Tensor

from byzlab.config.ranges import Count, PositiveCount
from byzlab.core.tasks import Task
from byzlab.data.dataset import Split

from ..backdoor import Backdoor
from ..base import Scene
from ..search.goals import Implant
from .attack import Knowledge, Planner
from .surrogate import Surrogate


class PlannerBackdoor(Planner, Backdoor):
    """Plans pushes that leave a sound model, except that it answers `target` to a trigger."""

    per_receiver = True

    def __init__(
        self,
        target: Count = 0,
        size: PositiveCount = 3,
        sees: Knowledge = "defence",
        horizon: Annotated[int, Field(ge=1, le=1000)] = 10,
        samples: PositiveCount = 160,
        rehearsals: Annotated[int, Field(ge=8, le=100_000)] = 16,
    ) -> None:
        Backdoor.__init__(self, target, size=size)
        Planner.__init__(self, sees, horizon, samples, rehearsals)

    def alter_task(self, task: Task) -> Task:
        return task  # Its own training is only a sample of what honest updates look like.

    def surrogate(self, samples: Split) -> Surrogate:
        marked = self.stamped_others(samples)
        return _Implanting(self.scene, samples, marked if len(marked) else samples)


class _Implanting(Surrogate):
    def __init__(self, scene: Scene, samples: Split, marked: Split) -> None:
        super().__init__(scene, samples)
        self._goal = Implant(scene.model, samples, marked)

    def harm_gradient(self, weights: Tensor) -> Tensor:
        return self._goal.slope(weights)
