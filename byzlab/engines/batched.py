"""The batched engine: a cohort cut into stacks, each trained in lockstep."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from itertools import groupby, pairwise

import numpy as np
import torch
from torch import Tensor

from byzlab.core.tasks import Task
from byzlab.core.threads import PerThread, parallel_map
from byzlab.core.updates import Updates
from byzlab.engines.batches import Batches, longest_first
from byzlab.engines.corrections import is_corrected
from byzlab.engines.dense_lockstep import DenseLockstep, padded_width
from byzlab.engines.lockstep import Lockstep
from byzlab.engines.momentum import KeepsVelocities
from byzlab.engines.precision import with_precision
from byzlab.engines.stacked_linear import for_stacking
from byzlab.engines.workload import Workload

_CPU_STACK_BYTES = 6 << 20  # A stack's weights and activations stay in cache.
_GPU_STACK_BYTES = 4 << 30

_Stack = tuple[Sequence[int], Sequence[Batches]]  # rows, and their clients


class BatchedEngine(KeepsVelocities):
    """For any model that `vmap` accepts, and some that it doesn't, in stacks of one."""

    name = "batched"

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self._is_lazy = workload.data.dataset.is_lazy  # Each client reads its own batches.
        self._is_dense = bool(workload.traits.dense) and not (workload.is_mixed or self._is_lazy)
        self._alone = PerThread(lambda: workload.traits.hasten(workload.trainable_copy()))
        self._stacked = PerThread(
            lambda: with_precision(for_stacking(workload.model), workload.precision)
        )

    def train(self, tasks: Mapping[int, Task], into: Updates) -> None:
        if not tasks:
            return
        kinds = defaultdict(list)
        for row, batches in longest_first(self._workload, tasks):
            kinds[self._kind(batches)].append((row, batches))
        stacks = [stack for entries in kinds.values() for stack in self._stacks(entries)]
        losses = parallel_map(partial(self._train_stack, into), stacks, into.deltas.device)
        trained = (entry for entries in kinds.values() for entry in entries)
        for (row, batches), loss_sum in zip(trained, torch.cat(losses).tolist(), strict=True):
            into.losses[row] = loss_sum / len(batches.steps) if batches.steps else np.nan
            into.samples[row] = batches.samples_drawn

    def _kind(self, batches: Batches) -> Hashable:
        """What the clients of one stack must have in common."""
        if not self._is_dense:
            return None
        task = batches.task
        return padded_width(batches), is_corrected(self._workload.local, task), not task.projection

    def _stacks(self, entries: list[tuple[int, Batches]]) -> list[_Stack]:
        rows, clients = zip(*entries, strict=True)
        count = -(-len(rows) // self._stack_height(clients))
        bounds = [round(at * len(rows) / count) for at in range(count + 1)]
        return [(rows[start:stop], clients[start:stop]) for start, stop in pairwise(bounds)]

    def _stack_height(self, clients: Sequence[Batches]) -> int:
        """Set by sizes alone, never by a timing or the number of cores, so that results repeat."""
        traits, on_cpu = self._workload.traits, self._workload.device.type == "cpu"
        if self._is_lazy or traits.trains_alone:
            return 1
        if on_cpu and traits.convolutional:
            return 1  # On a CPU, grouped convolutions lose to one client per thread.
        activations = traits.activation_bytes * max(batches.batch_size for batches in clients)
        budget = _CPU_STACK_BYTES if on_cpu else _GPU_STACK_BYTES
        return max(1, budget // (clients[0].task.start.nbytes + activations))

    def _train_stack(self, into: Updates, members: _Stack) -> Tensor:
        rows, clients = members
        local, kept = self._workload.local, self._velocities
        tasks, velocity = [batches.task for batches in clients], None
        if local.momentum and local.optimizer is None:
            at_rest = into.deltas.new_zeros(()).expand(into.deltas.shape[1])
            velocity = torch.stack([kept.get(task.client, at_rest) for task in tasks])
        if not self._is_dense:
            kind, model = Lockstep, (self._alone if len(tasks) == 1 else self._stacked).mine()
        else:
            kind, model = DenseLockstep, self._workload.model  # It never runs the module.
        stack = kind(self._workload, model, clients, velocity)
        if local.optimizer is not None:
            stack.optimizers = [*filter(None, map(self._optimizer_for, tasks, stack.weights))]
        stack.train()
        for optimizer in stack.optimizers:
            optimizer.finish()
        self._workload.check_constants(model)
        for _, run in groupby(enumerate(zip(rows, tasks, strict=True)), key=_run_of):
            (first, (row, task)), *others = run
            count = 1 + len(others)
            weights = stack.weights[first : first + count]
            torch.sub(weights, task.start.weights, out=into.deltas[row : row + count])
        if velocity is not None and local.keep_state:
            for task, own in zip(tasks, velocity, strict=True):
                if task.client not in kept:
                    kept[task.client] = torch.empty_like(own)
                # One NaN would otherwise silence this client for the rest of the run.
                torch.nan_to_num(own, 0.0, 0.0, 0.0, out=kept[task.client])
        if stack.buffers:
            index = torch.tensor(rows, device=into.deltas.device)
            for name, values in stack.buffers.items():
                into.buffers[name][index] = values
        return stack.loss_sums


def _run_of(entry: tuple[int, tuple[int, Task]]) -> tuple[int, int]:
    """Consecutive rows that start from the same weights are written together."""
    at, (row, task) = entry
    return row - at, id(task.start.weights)
