"""What every backdoor's trigger does: it marks samples, and labels them as the target."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import Count, Share
from byzlab.core.tasks import Batch, Task
from byzlab.data.dataset import Split

from ..base import Attack, Scene

_STAMPED_AT_ONCE = 256


@dataclass(eq=False)
class Trigger(Attack):
    """Poisons each sample with probability `poison_share`. A subclass defines `stamp`."""

    measures_unpoisoned = True

    target: Count = 0
    poison_share: Share = 0.5

    def prepare(self, scene: Scene) -> None:
        scene.check_class("target", self.target)

    def stamp(self, inputs: Tensor, client: int | None = None) -> Tensor:
        """With the trigger that this client trains on, or else with the whole one."""
        raise NotImplementedError

    def poisoned(self, inputs: Tensor, client: int | None, rng: np.random.Generator) -> Tensor:
        """What may replace each input of a batch."""
        return self.stamp(inputs, client)

    def poison_batch(
        self, inputs: Tensor, labels: Tensor, rng: np.random.Generator, client: int | None = None
    ) -> Batch:
        poisoned = self.poisoned(inputs, client, rng)
        is_chosen = torch.from_numpy(rng.random(len(labels)) < self.poison_share)
        is_chosen = is_chosen.to(labels.device, non_blocking=True)
        by_sample = is_chosen.view(-1, *[1] * (inputs.ndim - 1))
        return torch.where(by_sample, poisoned, inputs), torch.where(is_chosen, self.target, labels)

    def success_set(self) -> Split:
        return self.stamped_others(self.scene.dataset.test)

    def stamped_others(self, split: Split) -> Split:
        """The samples of every other class, stamped and labelled as the target."""
        parts = split.inputs[split.labels != self.target].split(_STAMPED_AT_ONCE)
        return self.as_target(torch.cat([self.stamp(part) for part in parts]))

    def as_target(self, inputs: Tensor) -> Split:
        return Split(inputs, torch.full((len(inputs),), self.target, device=inputs.device))

    def with_own_stamp(self, task: Task) -> Task:
        """For a trigger of which each client trains on its own part."""
        return replace(task, poison=partial(self.poison_batch, client=task.client))
