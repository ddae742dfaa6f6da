"""Neurotoxin.

Zhang et al., "Neurotoxin: Durable Backdoors in Federated Learning", ICML 2022.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from byzlab.config.ranges import BelowOne
from byzlab.core.tasks import Task

from ..backdoor import Backdoor
from ..base import Attack


@dataclass(eq=False)
class Masked(Attack):
    """Trains with no gradient on the coordinates that honest training uses most.

    Those are the `masked_share` that moved furthest in the global model's last step. Round 1 has
    no such step, and so no mask.
    """

    masked_share: BelowOne = 0.05

    def __post_init__(self) -> None:
        self.state.update(round=None, weights=None, mask=None)

    def observe_model(self, round_number: int, weights: Tensor) -> None:
        if round_number == self.state["round"]:
            return
        before = self.state["weights"]
        if before is not None and (movement := (weights - before).abs()).any():
            busiest = movement.topk(round(self.masked_share * len(weights)), sorted=False).indices
            self.state["mask"] = torch.ones_like(weights).index_fill_(0, busiest, 0)
        self.state.update(round=round_number, weights=weights)

    def alter_task(self, task: Task) -> Task:
        return replace(super().alter_task(task), gradient_mask=self.state["mask"])


@dataclass(eq=False)
class Neurotoxin(Masked, Backdoor):
    """A pixel backdoor, trained with a mask."""
