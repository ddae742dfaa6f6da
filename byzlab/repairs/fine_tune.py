"""Fine-tuning on clean samples, the usual baseline among repairs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import nn

from byzlab.config.ranges import BelowOne, NonNegative, Positive, PositiveCount
from byzlab.repairs.base import Repair, RepairContext
from byzlab.repairs.training import Backward, BatchSize, Several, trainable


@dataclass(eq=False)
class FineTune(Repair):
    """Trains the whole model on the root set, by SGD whose rate falls to 0 along a cosine."""

    root_size: Several = 100
    steps: PositiveCount = 200
    batch_size: BatchSize = 32
    lr: Positive = 0.03
    momentum: BelowOne = 0.9
    weight_decay: NonNegative = 0.005

    def repair(self, model: nn.Module, context: RepairContext) -> None:
        for optimizer in self._gradients(model, context):
            optimizer.step()

    def _gradients(self, model: nn.Module, context: RepairContext) -> Iterator[torch.optim.SGD]:
        """For each step, the optimiser once the gradients and the rate are set."""
        root, rng = context.root_data, context.rng
        backward = Backward(model, context.model.objective.loss, context)
        optimizer = torch.optim.SGD(
            trainable(model), self.lr, self.momentum, weight_decay=self.weight_decay
        )
        for step in range(self.steps):
            batch = root.take(rng.permutation(len(root))[: self.batch_size])
            inputs = batch.inputs if context.augment is None else context.augment(batch.inputs, rng)
            backward(inputs, batch.labels)
            share = (1 + math.cos(math.pi * step / self.steps)) / 2
            optimizer.param_groups[0]["lr"] = self.lr * share
            yield optimizer
