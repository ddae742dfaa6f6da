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


def blend_in(updates: Updates, trained: Sequence[int], keys: Keys, round_number: int) -> None:
    """Rows that skipped training get a zero delta, and other values like the rest's."""
    if len(trained) == len(updates):
        return
    skipped = np.delete(np.arange(len(updates)), trained)
    fill_rows(updates.deltas, skipped, updates.deltas.new_zeros(()))
    losses = sorted(filter(np.isfinite, updates.losses[list(trained)].tolist()))
    for row in skipped.tolist():
        rng = keys.rng("blend in", int(updates.ids[row]), round_number)
        one, other = rng.choice(trained, 2, replace=len(trained) < 2).tolist()
        share = rng.random()
        updates.losses[row] = _another_like(losses, rng) if losses else np.nan
        for values in (*updates.buffers.values(), *updates.payloads.values()):
            is_real = values.is_floating_point()
            values[row] = values[other].lerp(values[one], share) if is_real else values[one]


def _another_like(ordered: list[float], rng: np.random.Generator) -> float:
    """It joins them, at a rank that is as likely as any other: the highest and lowest too."""
    gap, share = int(rng.integers(len(ordered) + 1)), rng.random()
    spacing = 2 * (ordered[-1] - ordered[0]) / len(ordered)
    floor = max(0, ordered[0] - spacing) if ordered[0] >= 0 else ordered[0] - spacing
    low, high = [floor, *ordered, ordered[-1] + spacing][gap : gap + 2]
    ordered.insert(gap, low + share * (high - low))
    return ordered[gap]


def expected_samples(workload: Workload, task: Task, size: float) -> int:
    """The samples that an honest client of this size would train on."""
    if size == len(workload.data.shards[task.client]):
        return Batches(workload, task).samples_planned
    claimed = int(counts(np.array(size)))
    return min(task.instruction.work(claimed, workload.local.drop_last).samples, 2**53)
