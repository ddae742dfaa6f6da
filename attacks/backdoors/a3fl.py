"""A3FL's trigger.

Zhang, Jia, Chen, Lin and Wu, "A3FL: Adversarially Adaptive Backdoor Attacks to Federated
Learning", NeurIPS 2023.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import NonNegative, Positive, PositiveCount
from byzlab.data.dataset import Split

from ..backdoor import box_mask
from ..base import Scene
from .learned import LearnedTrigger
from .tools import draw_batch, mean_cosine

_UNLEARNING_LR, _MOMENTUM = 0.01, 0.9


@dataclass(eq=False)
class AdaptivePatch(LearnedTrigger):
    """A square that should fool both the global model and one that has been taught to ignore it.

    It starts grey, and takes `steps` signed steps a round on the first model's loss plus
    `unlearned_weight` * s times the second's, s being the mean cosine of their weight tensors.
    The second is made anew after every `unlearning_steps` steps, by that many on true labels.
    """

    size: PositiveCount | None = None
    steps: PositiveCount = 100
    step_size: Positive = 0.01
    unlearning_steps: PositiveCount = 25
    unlearned_weight: NonNegative = 0.01

    def prepare(self, scene: Scene) -> None:
        super().prepare(scene)
        shape = scene.image_shape()
        side = min(shape[1:])  # The authors' square is 5 pixels of 32, and 2 from the corner.
        size, margin = self.size or max(2, round(side * 5 / 32)), side // 16
        self._mask = box_mask(scene, [(margin, margin, size, size)])
        self.state["pixels"] = scene.dataset.train.inputs.new_full(shape, 0.5)

    def learn(self, weights: Tensor, data: Split, rng: np.random.Generator) -> None:
        model, layout = self.scene.model, self.scene.layout
        matrices = [layout.slices[name] for name, shape in layout.shapes.items() if len(shape) > 1]
        for step in range(self.steps):
            if self.unlearned_weight and step % self.unlearning_steps == 0:
                unlearned = self.unlearn(weights, data, rng)
                share = self.unlearned_weight * mean_cosine(weights, unlearned, matrices)
            pixels = self.state["pixels"].clone().requires_grad_()
            samples = self.as_target(self._overlay(draw_batch(data, rng).inputs, pixels))
            loss = model.loss(weights, samples)
            if self.unlearned_weight:
                loss = loss + share * model.loss(unlearned, samples)
            (slope,) = torch.autograd.grad(loss, pixels)
            moved = pixels.detach() - self.step_size * slope.nan_to_num().sign()
            self.state["pixels"] = moved.clamp(0, 1)

    def unlearn(self, weights: Tensor, data: Split, rng: np.random.Generator) -> Tensor:
        """The model after training on stamped samples with their true labels."""
        velocity = torch.zeros_like(weights)
        for _ in range(self.unlearning_steps):
            batch = draw_batch(data, rng)
            gradient = self.scene.model.gradient(weights, (self.stamp(batch.inputs), batch.labels))
            velocity = gradient.add_(velocity, alpha=_MOMENTUM)
            weights = weights.add(velocity, alpha=-_UNLEARNING_LR)
        return weights

    def stamp(self, inputs: Tensor, client: int | None = None) -> Tensor:
        return self._overlay(inputs, self.state["pixels"])

    def _overlay(self, images: Tensor, pixels: Tensor) -> Tensor:
        return torch.where(self._mask, self._as_inputs(pixels), images)
