"""What attackers report beside their rows, so that no field tells a defence who they are."""

from collections.abc import Sequence

import numpy as np

from byzlab.core.matrices import fill_rows
from byzlab.core.randomness import Keys
from byzlab.core.tasks import Task
from byzlab.core.updates import Updates
from byzlab.engines.batches import Batches
from byzlab.engines.workload import Workload
from byzlab.protocol.pool import counts
from byzlab.protocol.probe import work_of


def blend_in(updates: Updates, trained: Sequence[int], keys: Keys, round_number: int) -> None:
    """Rows that skipped training get a zero delta, and a random mix of two others' other values."""
    if len(trained) == len(updates):
        return
    skipped = np.delete(np.arange(len(updates)), trained)
    fill_rows(updates.deltas, skipped, updates.deltas.new_zeros(()))
    for row in skipped.tolist():
        rng = keys.rng("blend in", int(updates.ids[row]), round_number)
        one, other = rng.choice(trained, 2, replace=len(trained) < 2).tolist()
        share = rng.random()
        updates.losses[row] = share * updates.losses[one] + (1 - share) * updates.losses[other]
        for values in (*updates.buffers.values(), *updates.payloads.values()):
            is_real = values.is_floating_point()
            values[row] = values[other].lerp(values[one], share) if is_real else values[one]


def expected_samples(workload: Workload, task: Task, size: float) -> int:
    """The samples that an honest client of this size would train on."""
    if size == len(workload.data.shards[task.client]):
        return Batches(workload, task).samples_planned
    claimed = int(counts(np.array(size)))
    return min(work_of(task.instruction, claimed, workload.local.drop_last)[0], 2**53)
