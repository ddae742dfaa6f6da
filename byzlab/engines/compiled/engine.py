"""SGD through the kernels, one client on each thread."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from byzlab.core.state import Stateful
from byzlab.core.tasks import Task
from byzlab.core.threads import PerThread, kernel_map, parallel_map
from byzlab.core.updates import Updates
from byzlab.engines.batches import Job, plan_jobs
from byzlab.engines.compiled.machine import Machine, as_array, floats
from byzlab.engines.compiled.program import Program
from byzlab.engines.dropout import layer_key
from byzlab.engines.workload import Workload

_NOTHING = np.zeros(0, np.float32)


class CompiledEngine(Stateful):
    """A client's update depends on neither its cohort nor the number of threads."""

    name = "compiled"

    def __init__(self, workload: Workload, program: Program) -> None:
        from byzlab.compiled.descent import descend

        self._workload, self._program, self._descend = workload, program, descend
        self._machines = PerThread(lambda: Machine(program))
        size, has_momentum = workload.layout.size, workload.local.momentum > 0
        self._vectors = PerThread(lambda: (floats(size), floats(size if has_momentum else 0)))
        train = workload.data.dataset.train
        self._data = self._machines.mine().checked(train.inputs, train.labels)
        self.state["velocities"] = {}

    def data_size(self, client: int) -> int:
        return len(self._workload.data.shards[client])

    def train(self, tasks: Mapping[int, Task], into: Updates) -> None:
        jobs, deltas = plan_jobs(self._workload, tasks), into.deltas.numpy()

        def train(job: Job) -> float:
            return self._train(job, deltas[job.row])

        uses_torch = any(job.batches.alters or self._is_corrected(job.task) for job in jobs)
        device = self._workload.device
        losses = parallel_map(train, jobs, device) if uses_torch else kernel_map(train, jobs)
        for job, loss in zip(jobs, losses, strict=True):
            into.losses[job.row], into.samples[job.row] = loss, job.batches.samples_drawn

    def _train(self, job: Job, delta: np.ndarray) -> float:
        """Returns the mean loss. Between steps, `delta` holds the weights."""
        if not job.plan:
            delta[:] = 0
            return np.nan
        local, machine = self._workload.local, self._machines.mine()
        weights = start = as_array(job.task.start.weights)
        gradient, velocity = self._vectors_for(job.task.client)
        share = 1 - local.momentum if local.damped else 1
        settings = job.task.instruction.lr, local.weight_decay, local.momentum, share
        rates = tuple(np.array(settings, np.float32))
        dropouts = range(self._program.dropouts)
        seed, losses = self._workload.dropout_seed(job.task), 0.0
        for step, samples in enumerate(job.plan):
            data = self._data
            if job.batches.alters:
                batch = self._workload.data.dataset.train.take(samples)
                data = machine.checked(*job.batches.alter(batch.inputs, batch.labels))
                samples = np.arange(len(data[0]))
            keys = np.array([layer_key(seed, layer, step) for layer in dropouts], np.int64)
            losses += machine.differentiate(weights, data, samples, keys, gradient)
            if self._is_corrected(job.task):
                self._correct(torch.from_numpy(gradient), torch.from_numpy(weights), job.task)
            is_last = step == len(job.plan) - 1
            self._descend(weights, gradient, velocity, rates, delta, start if is_last else _NOTHING)
            weights = delta
        return losses / len(job.plan)

    def _vectors_for(self, client: int) -> tuple[np.ndarray, np.ndarray]:
        """Room for the gradient, and the velocity that the client starts with."""
        local, (gradient, velocity) = self._workload.local, self._vectors.mine()
        if local.momentum and local.keep_state:
            kept = self.state["velocities"]
            if client not in kept:
                kept[client] = torch.zeros(len(gradient), dtype=torch.float32)
            return gradient, kept[client].numpy()
        velocity[:] = 0
        return gradient, velocity

    def _is_corrected(self, task: Task) -> bool:
        local = self._workload.local
        return bool(local.proximal) or local.clip is not None or task.gradient_mask is not None

    def _correct(self, gradient: Tensor, weights: Tensor, task: Task) -> None:
        """The proximal term, an attack's mask, then clipping."""
        local = self._workload.local
        if local.proximal:
            gradient.add_(weights - task.start.weights, alpha=local.proximal)
        if task.gradient_mask is not None:
            gradient.mul_(task.gradient_mask)
        if local.clip is not None:
            gradient.mul_((local.clip / (gradient.norm() + 1e-6)).clamp(max=1))
