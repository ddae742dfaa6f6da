"""A trigger that is optimised against the model that the server's repair will leave."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import PositiveCount, PositiveShare
from byzlab.core.tasks import Task
from byzlab.data.dataset import Split

from ..base import Scene, Sees
from .learned import LearnedTrigger
from .tools import PixelRange, draw_batch

_STEP = 0.1  # as a share of the amplitude


@dataclass(eq=False)
class RepairAware(LearnedTrigger):
    """Adds a pattern that is tuned on the attackers' own repair of the global model.

    Every `refresh` rounds they repair the global model as the server would, and take `steps`
    normalised gradient steps on the result. Their poison then strengthens whatever survived. The
    pattern's root mean square stays within `amplitude`, white being 1 from black.
    """

    sees = Sees.DEFENCE

    amplitude: PositiveShare = 0.1
    steps: PositiveCount = 60
    refresh: PositiveCount = 10

    def prepare(self, scene: Scene) -> None:
        super().prepare(scene)
        self._pixels = PixelRange(scene)
        self.state["pattern"] = scene.dataset.train.inputs.new_zeros(scene.image_shape())

    def alter_task(self, task: Task) -> Task:
        if task.round < self.state.get("round", -self.refresh) + self.refresh:
            return self.with_own_stamp(task)
        return super().alter_task(task)

    def learn(self, weights: Tensor, data: Split, rng: np.random.Generator) -> None:
        repaired = self.scene.repaired(weights, rng)
        model, pattern = self.scene.model.with_buffers(repaired.buffers), self.state["pattern"]
        for _ in range(self.steps):
            pattern = pattern.detach().requires_grad_()
            stamped = self._pixels.added(draw_batch(data, rng).inputs, pattern)
            loss = model.loss(repaired.weights, self.as_target(stamped))
            slope = torch.autograd.grad(loss, pattern)[0].nan_to_num(0, 0, 0)
            pattern = pattern.detach() - _STEP * self.amplitude * slope / (_rms(slope) or 1)
            pattern = pattern * min(1, self.amplitude / (_rms(pattern) or 1))
        self.state["pattern"] = pattern

    def stamp(self, inputs: Tensor, client: int | None = None) -> Tensor:
        return self._pixels.added(inputs, self.state["pattern"])


def _rms(values: Tensor) -> float:
    return float(values.double().square().mean().sqrt())
