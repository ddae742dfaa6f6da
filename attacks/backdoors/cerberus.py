"""Cerberus's trigger and training.

Lyu et al., "Poisoning with Cerberus: Stealthy and Colluded Backdoor Attack against Federated
Learning", AAAI 2023.
"""

from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import NonNegative, Positive
from byzlab.core.tasks import Batch, Task
from byzlab.data.dataset import Split

from ..backdoor import Boxes, box_mask
from ..base import Attack, Scene, Sees, View
from .dba import four_bars, hands_of
from .learned import LearnedTrigger
from .tools import clean_updates, mean_cosine, one_epoch


@dataclass(eq=False)
class TunedBars(LearnedTrigger):
    """DBA's bars, whose pixels take one epoch of gradient descent a round.

    Their root mean square distance from DBA's stays within `radius`, white being 1 from black.
    """

    lr: Positive = 0.1
    radius: NonNegative = 0.5

    def prepare(self, scene: Scene) -> None:
        super().prepare(scene)
        bars = four_bars(scene)
        self._masks: dict[int | None, Tensor] = {None: box_mask(scene, bars)}
        hands = cycle([box_mask(scene, hand) for hand in hands_of(scene, bars)])
        self._masks.update(zip(scene.members, hands, strict=False))
        blank = scene.dataset.train.inputs.new_zeros(scene.image_shape())
        inked = Boxes(scene, bars).stamp(blank) * self._std + self._mean
        self.state["pixels"] = self._start = inked.clamp(0, 1)

    def learn(self, weights: Tensor, data: Split, rng: np.random.Generator) -> None:
        mask = self._masks[None]
        for batch in one_epoch(data, rng):
            pixels = self.state["pixels"].clone().requires_grad_()
            stamped = torch.where(mask, self._as_inputs(pixels), batch.inputs)
            loss = self.scene.model.loss(weights, self.as_target(stamped))
            (slope,) = torch.autograd.grad(loss, pixels)
            shift = (pixels.detach() - self.lr * slope.nan_to_num()).clamp(0, 1) - self._start
            distance = float(shift[:, mask].square().mean().sqrt())
            self.state["pixels"] = self._start + shift * min(1, self.radius / (distance or 1))

    def stamp(self, inputs: Tensor, client: int | None = None) -> Tensor:
        return torch.where(self._masks[client], self._as_inputs(self.state["pixels"]), inputs)


@dataclass(eq=False)
class Colluding(Attack):
    """Stays near the model that it would have trained honestly, and unlike its colluders' models.

    The loss gains `closeness` times the distance from the first, and `diversity` times the sum of
    the cosines, averaged over tensors, with the latest model that each of the others trained.
    """

    sees = Sees.COLLUDERS

    closeness: NonNegative = 1e-4
    diversity: NonNegative = 1e-4

    def __post_init__(self) -> None:
        self.state["models"] = {}

    def alter_task(self, task: Task) -> Task:
        clean = task.start.weights + clean_updates(self.scene, task, [task.client])[0]
        latest = [model for c, model in sorted(self.state["models"].items()) if c != task.client]
        others = torch.stack(latest) if latest else clean.new_empty(0, len(clean))
        tensors = list(self.scene.layout.slices.values())

        def penalty(weights: Tensor, _: Batch) -> Tensor:
            distance = torch.linalg.vector_norm(weights - clean)
            likeness = mean_cosine(weights, others, tensors).sum()
            return self.closeness * distance + self.diversity * likeness

        return replace(task, extra_loss=penalty)

    def craft(self, view: View) -> None:
        self.state["models"] |= dict(zip(view.ids, view.weights + view.own, strict=True))
