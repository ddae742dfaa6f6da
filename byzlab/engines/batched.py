"""The batched engine: a cohort cut into lanes, which run side by side."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from byzlab.core.state import Stateful
from byzlab.core.tasks import Task
from byzlab.core.threads import parallel_map
from byzlab.core.updates import Updates
from byzlab.engines.batches import Job, plan_jobs
from byzlab.engines.lane import Lane
from byzlab.engines.replicas import replicas
from byzlab.engines.stacked_linear import for_stacking
from byzlab.engines.workload import Workload

_CPU_LANE_BYTES = 6 << 20  # A lane's weights and activations stay in cache.
_GPU_LANE_BYTES = 4 << 30


class BatchedEngine(Stateful):
    """SGD for any model that `vmap` accepts."""

    name = "batched"

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._alone = replicas(workload.model, training=True)
        self._stacked = replicas(for_stacking(workload.model), training=True)
        self.state["velocities"] = {}

    def data_size(self, client: int) -> int:
        return len(self._workload.data.shards[client])

    def train(self, tasks: Mapping[int, Task], into: Updates) -> None:
        if not tasks:
            return
        jobs = plan_jobs(self._workload, tasks)
        count = -(-len(jobs) // self._lane_width(jobs))
        bounds = np.linspace(0, len(jobs), count + 1).round().astype(int)
        lanes = [jobs[bounds[lane] : bounds[lane + 1]] for lane in range(count)]
        losses = parallel_map(lambda lane: self._train_lane(lane, into), lanes, into.deltas.device)
        for job, loss_sum in zip(jobs, torch.cat(losses).tolist(), strict=True):
            into.losses[job.row] = loss_sum / len(job.plan) if job.plan else np.nan
            into.samples[job.row] = job.batches.samples_drawn

    def _lane_width(self, jobs: Sequence[Job]) -> int:
        """Set by sizes alone, never by a timing or the number of cores, so that results repeat."""
        traits, on_cpu = self._workload.traits, self._workload.device.type == "cpu"
        if on_cpu and traits.convolutional:
            return 1  # On a CPU, grouped convolutions lose to one client per thread.
        activations = traits.activation_bytes * max(job.batches.batch_size for job in jobs)
        budget = _CPU_LANE_BYTES if on_cpu else _GPU_LANE_BYTES
        return max(1, budget // (jobs[0].task.start.nbytes + activations))

    def _train_lane(self, jobs: Sequence[Job], into: Updates) -> Tensor:
        local, kept = self._workload.local, self.state["velocities"]
        velocity = None
        if local.momentum:
            at_rest = into.deltas.new_zeros(()).expand(into.deltas.shape[1])
            velocity = torch.stack([kept.get(job.task.client, at_rest) for job in jobs])
        models = self._alone if len(jobs) == 1 else self._stacked
        lane = Lane(self._workload, models.mine(), jobs, velocity)
        lane.train()
        for at, job in enumerate(jobs):
            torch.sub(lane.weights[at], job.task.start.weights, out=into.deltas[job.row])
            if velocity is not None and local.keep_state:
                if job.task.client not in kept:
                    kept[job.task.client] = torch.empty_like(velocity[at])
                # One NaN would otherwise silence this client for the rest of the run.
                torch.nan_to_num(velocity[at], 0.0, 0.0, 0.0, out=kept[job.task.client])
        if lane.buffers:
            rows = torch.tensor([job.row for job in jobs], device=into.deltas.device)
            for name, values in lane.buffers.items():
                into.buffers[name][rows] = values
        return lane.loss_sums
