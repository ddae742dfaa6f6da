"""What triggers that are tuned against the global model have in common."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from byzlab.core.tasks import Task
from byzlab.data.dataset import Split

from ..base import Scene, Sees
from .trigger import Trigger


@dataclass(eq=False)
class LearnedTrigger(Trigger):
    """One trigger for the whole group, tuned on all of its data before each round's training."""

    sees = Sees.COLLUDERS
    caches = ("_tested",)

    def learn(self, weights: Tensor, data: Split, rng: np.random.Generator) -> None:
        """Tune the trigger in `self.state`."""
        raise NotImplementedError

    def prepare(self, scene: Scene) -> None:
        super().prepare(scene)
        scene.image_shape()
        self._mean, self._std = scene.dataset.pixel_scale.like(scene.dataset.train.inputs)
        self._tested: tuple[int | None, Split] | None = None

    def alter_task(self, task: Task) -> Task:
        if self.state.get("round") != task.round:
            scene = self.scene
            rng = scene.keys.rng("trigger", task.round)
            with torch.enable_grad():
                self.learn(task.start.weights, scene.data(*scene.members), rng)
            self.state["round"] = task.round
        return self.with_own_stamp(task)

    def success_set(self) -> Split:
        if self._tested is None or self._tested[0] != self.state.get("round"):
            self._tested = self.state.get("round"), super().success_set()
        return self._tested[1]

    def _as_inputs(self, pixels: Tensor) -> Tensor:
        return (pixels - self._mean) / self._std
