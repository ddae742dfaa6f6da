"""What triggers that are tuned against the global model have in common."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import Count, Share
from byzlab.core.tasks import Batch, Task
from byzlab.data.dataset import Split

from ..backdoor import mix_in
from ..base import Attack, Scene, Sees

_STAMPED_AT_ONCE = 256


@dataclass(eq=False)
class LearnedTrigger(Attack):
    """One trigger for the whole group, tuned on all of its data before each round's training."""

    sees = Sees.COLLUDERS
    measures_unpoisoned = True
    caches = ("_tested",)

    target: Count = 0
    poison_share: Share = 0.5

    def learn(self, weights: Tensor, data: Split, rng: np.random.Generator) -> None:
        """Tune the trigger in `self.state`."""
        raise NotImplementedError

    def stamp(self, images: Tensor, client: int | None = None) -> Tensor:
        """With the trigger that this client trains on, or else with the whole one."""
        raise NotImplementedError

    def prepare(self, scene: Scene) -> None:
        scene.check_class("target", self.target)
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
        return replace(task, poison=partial(self._poison, task.client))

    def success_set(self) -> Split:
        if self._tested is None or self._tested[0] != self.state.get("round"):
            test = self.scene.dataset.test
            others = test.inputs[test.labels != self.target]
            stamped = torch.cat([self.stamp(part) for part in others.split(_STAMPED_AT_ONCE)])
            self._tested = self.state.get("round"), Split(*self._wanted(stamped))
        return self._tested[1]

    def _poison(
        self, client: int, inputs: Tensor, labels: Tensor, rng: np.random.Generator
    ) -> Batch:
        stamped = self.stamp(inputs, client)
        return mix_in(inputs, labels, stamped, self.target, self.poison_share, rng)

    def _wanted(self, stamped: Tensor) -> Batch:
        return stamped, torch.full((len(stamped),), self.target, device=stamped.device)

    def _as_inputs(self, pixels: Tensor) -> Tensor:
        return (pixels - self._mean) / self._std
