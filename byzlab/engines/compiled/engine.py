"""SGD through the kernels, one client on each thread."""

from collections.abc import Mapping

import numpy as np
import torch

from byzlab.core.tasks import Task
from byzlab.core.threads import PerThread, kernel_map, parallel_map
from byzlab.core.updates import Updates
from byzlab.engines.batches import Batches, longest_first
from byzlab.engines.compiled.machine import Machine, as_array, floats
from byzlab.engines.compiled.program import Program
from byzlab.engines.corrections import correct, is_corrected, project
from byzlab.engines.dropout import layer_key
from byzlab.engines.momentum import KeepsVelocities
from byzlab.engines.workload import Workload
from byzlab.objectives.classification import is_cross_entropy

_NOTHING = np.zeros(0, np.float32)


class CompiledEngine(KeepsVelocities):
    """A client's update depends on neither its cohort nor the number of threads."""

    name = "compiled"

    def __init__(self, workload: Workload, program: Program) -> None:
        from byzlab.kernels.descent import descend

        super().__init__(workload)
        self._program, self._descend = program, descend
        self._loss = None if is_cross_entropy(workload.objective) else workload.objective.loss
        self._machines = PerThread(lambda: Machine(program, self._loss))
        size, has_momentum = workload.layout.size, workload.local.momentum > 0
        self._vectors = PerThread(lambda: (floats(size), floats(size if has_momentum else 0)))
        if not workload.data.dataset.is_lazy:  # If it is, each batch is read and checked in turn.
            train = workload.data.dataset.train
            self._data = self._machines.mine().checked(train.inputs, train.labels)

    def train(self, tasks: Mapping[int, Task], into: Updates) -> None:
        workload, deltas = self._workload, into.deltas.numpy()
        clients = longest_first(workload, tasks)

        def train(client: tuple[int, Batches]) -> None:
            row, batches = client
            into.losses[row] = self._train(batches, deltas[row])
            into.samples[row] = batches.samples_drawn

        if (
            self._loss
            or workload.local.optimizer
            or any(self._uses_torch(batches) for _, batches in clients)
        ):
            parallel_map(train, clients, workload.device)
        else:
            kernel_map(train, clients)

    def _uses_torch(self, batches: Batches) -> bool:
        task, local = batches.task, self._workload.local
        return batches.alters or is_corrected(local, task) or task.projection is not None

    def _train(self, batches: Batches, delta: np.ndarray) -> float:
        """Returns the mean loss. Between steps, `delta` holds the weights."""
        if not batches.steps:
            delta[:] = 0
            return np.nan
        task, local, machine = batches.task, self._workload.local, self._machines.mine()
        weights = start = as_array(task.start.weights)
        gradient, velocity = self._vectors_for(task.client)
        optimizer = local.optimizer and self._optimizer_for(task, torch.from_numpy(delta))
        if optimizer:
            delta[:], slopes = start, self._layout.unflatten(torch.from_numpy(gradient))
        subtracts_last = bool(optimizer or task.projection)
        share = 1 - local.momentum if local.damped else 1
        settings = task.instruction.lr, local.weight_decay, local.momentum, share
        rates = tuple(np.array(settings, np.float32))
        dropouts = range(self._program.dropouts)
        seed, losses = self._workload.dropout_seed(task), 0.0
        for step, samples in enumerate(batches.steps):
            if batches.alters:
                data = machine.checked(*batches.take(samples))
                samples = np.arange(len(data[0]))
            else:
                data = self._data
            keys = np.array([layer_key(seed, layer, step) for layer in dropouts], np.int64)
            losses += machine.differentiate(weights, data, samples, keys, gradient)
            if is_corrected(local, task):
                correct(local, [batches], *map(torch.from_numpy, (weights[None], gradient[None])))
            if optimizer:
                optimizer.step(slopes)
            else:
                origin = _NOTHING if subtracts_last or step + 1 < len(batches.steps) else start
                self._descend(weights, gradient, velocity, rates, delta, origin)
            weights = delta
            if task.projection is not None:
                project(batches, torch.from_numpy(weights))
        if optimizer:
            optimizer.finish()
        if subtracts_last:
            delta -= start
        return losses / len(batches.steps)

    def _vectors_for(self, client: int) -> tuple[np.ndarray, np.ndarray]:
        """Room for the gradient, and the velocity that the client starts with."""
        local, (gradient, velocity) = self._workload.local, self._vectors.mine()
        if local.momentum and local.keep_state and local.optimizer is None:
            kept = self._velocities
            if client not in kept:
                kept[client] = torch.zeros(len(gradient), dtype=torch.float32)
            return gradient, kept[client].numpy()
        velocity[:] = 0
        return gradient, velocity
