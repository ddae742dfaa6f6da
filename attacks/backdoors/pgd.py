"""Projected gradient descent.

Wang et al., "Attack of the Tails: Yes, You Really Can Backdoor Federated Learning", NeurIPS 2020.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from byzlab.config.ranges import Positive
from byzlab.core.tasks import Task

from ..base import Attack
from .tools import clean_updates


@dataclass(eq=False)
class Projected(Attack):
    """After each step, projects its update onto the ball of this `radius` in this `norm`.

    By default the radius is the norm of the update that the client would have sent honestly.
    """

    radius: Positive | None = None
    norm: Literal["l2", "linf"] = "l2"

    def alter_task(self, task: Task) -> Task:
        start, radius = task.start.weights, self.radius
        if radius is None:
            clean = clean_updates(self.scene, task, [task.client])
            radius = float(torch.linalg.vector_norm(clean, 2 if self.norm == "l2" else math.inf))

        def into_ball(weights: Tensor) -> Tensor:
            delta = weights - start
            if self.norm == "linf":
                return start + delta.clamp(-radius, radius)
            length = delta.norm()
            return torch.where(length > radius, start + delta * (radius / length), weights)

        return replace(task, projection=into_ball)
