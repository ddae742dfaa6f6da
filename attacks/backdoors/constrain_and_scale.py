"""The constraint in constrain-and-scale.

Bagdasaryan, Veit, Hua, Estrin and Shmatikov, "How To Backdoor Federated Learning", AISTATS 2020.
"""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from byzlab.config.ranges import PositiveShare
from byzlab.core.tasks import Batch, Task

from ..base import Attack


@dataclass(eq=False)
class Constrained(Attack):
    """Minimises alpha * loss + (1 - alpha) * its model's distance from the global one.

    The sum is divided by alpha, so that the task is learnt at the usual rate.
    """

    alpha: PositiveShare = 0.5
    distance: Literal["euclidean", "cosine"] = "euclidean"

    def alter_task(self, task: Task) -> Task:
        start, weight = task.start.weights, (1 - self.alpha) / self.alpha

        def penalty(weights: Tensor, _: Batch) -> Tensor:
            if self.distance == "cosine":
                return weight * (1 - cosine_similarity(weights, start, dim=0))
            distance: Tensor = torch.linalg.vector_norm(weights - start)
            return weight * distance

        return replace(task, extra_loss=penalty)
