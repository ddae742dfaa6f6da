"""DP-SGD on each client, which protects one record.

Abadi, Chu, Goodfellow, McMahan, Mironov, Talwar and Zhang, "Deep Learning with Differential
Privacy", CCS 2016.
"""

import numpy as np
import torch
from torch import Tensor

from byzlab.algorithms.base import LocalRound, PrivateAlgorithm
from byzlab.algorithms.budget import Budget, Delta, Exposure
from byzlab.algorithms.per_sample import ClippedGradients
from byzlab.config.ranges import Positive
from byzlab.core.randomness import normal_like
from byzlab.core.tasks import Batch, Task
from byzlab.engines.batches import Batches
from byzlab.engines.workload import Workload


class DPSGD(PrivateAlgorithm):
    """Each step follows (sum_i clip(g_i) + N(0, (noise_multiplier bound)^2)) / batch size.

    The accountant assumes Poisson sampling, at the rate batch size / the client's size. So each
    step draws its own batch, and the engine's batches only set the number of steps.
    """

    def __init__(
        self,
        bound: Positive = 1.0,
        noise_multiplier: Positive | None = None,
        epsilon: Positive | None = None,
        delta: Delta = 1e-5,
    ) -> None:
        self.bound, self.budget = bound, Budget(noise_multiplier, epsilon, delta)

    def prepare(self, workload: Workload, rounds: int) -> None:
        """A target epsilon holds even for a client that takes part in every round."""
        self._workload, self._gradients = workload, ClippedGradients(workload)
        start, instruction = workload.layout.read(workload.model), workload.default_instruction
        tasks = (Task(client, 1, start, instruction) for client in range(workload.data.num_clients))
        each = map(self.exposure, tasks)
        self.budget.plan(Exposure(rate, steps * rounds) for rate, steps in each)

    def exposure(self, task: Task) -> Exposure:
        size, work = len(self._workload.data.shards[task.client]), Batches(self._workload, task)
        rate = min(task.instruction.batch_size, size) / max(1, size)
        return Exposure(rate, len(work) * work.epochs)

    def correct(self, gradient: Tensor, local: LocalRound) -> Tensor:
        if local.steps == 0:
            local.rng = self.budget.fresh(local.rng)
        shard = self._workload.data.shards[local.task.client]
        expected = min(local.task.instruction.batch_size, len(shard))
        drawn = shard[local.rng.random(len(shard)) < expected / len(shard)]
        total = normal_like(gradient, local.rng).mul_(self.budget.multiplier * self.bound)
        if len(drawn):
            total += self._gradients.sum(
                local.weights, self._batch(drawn, local), self.bound, local.rng
            )
        return total.div_(expected).add_(_slope_of_attack(local))

    def _batch(self, samples: np.ndarray, local: LocalRound) -> Batch:
        """Augmented and poisoned, as an engine's is."""
        dataset = self._workload.data.dataset
        taken = dataset.train.take(samples)
        inputs, labels = taken.inputs, taken.labels
        if dataset.augment is not None:
            inputs = dataset.augment(inputs, local.rng)
        poison = local.task.poison
        return (inputs, labels) if poison is None else poison(inputs, labels, local.rng)


@torch.enable_grad()
def _slope_of_attack(local: LocalRound) -> Tensor | float:
    """An attack's extra loss was in the gradient that is discarded."""
    if local.task.extra_loss is None:
        return 0.0
    leaf = local.weights.clone().requires_grad_()
    loss = local.task.extra_loss(leaf, local.batch)
    return torch.autograd.grad(loss, leaf, materialize_grads=True)[0]
