from dataclasses import replace

import numpy as np
import pytest

import byzlab
from byzlab.core.tasks import Instruction, Task
from byzlab.engines.batches import Batches


def batches_of(size, instruction, *overrides, round_number=1, **task_fields):
    simulation = byzlab.build(["num_clients=1", *overrides])
    simulation.workload.data.shards[0] = np.arange(100, 100 + size)
    task = Task(0, round_number, simulation.server.model, instruction)
    return Batches(simulation.workload, replace(task, **task_fields))


@pytest.mark.parametrize(
    ("size", "instruction", "overrides", "lengths"),
    [
        (10, Instruction(0.1, 4), [], [4, 4, 2]),
        (10, Instruction(0.1, 4), ["local.drop_last=true"], [4, 4]),
        (3, Instruction(0.1, 4), ["local.drop_last=true"], [3]),
        (10, Instruction(0.1, 4, steps=5), [], [4] * 5),
        (10, Instruction(0.1, 4, minibatch=0.55), [], [5]),
        (9, Instruction(0.1, 4), ["model.batch_norm=true"], [4, 4]),
        (1, Instruction(0.1, 4), ["model.batch_norm=true"], []),
    ],
)
def test_batch_lengths(size, instruction, overrides, lengths):
    assert [len(labels) for _, labels in batches_of(size, instruction, *overrides)] == lengths


def test_each_epoch_and_round_is_a_new_permutation():
    first, second = (batches_of(20, Instruction(0.1, 6, epochs=2), round_number=r) for r in (1, 2))
    orders = [
        tuple(np.concatenate(s)) for s in (first.steps[:4], first.steps[4:], second.steps[:4])
    ]
    assert len(set(orders)) == 3
    assert all(sorted(order) == list(range(100, 120)) for order in orders)


def test_a_share_of_the_batches():
    assert len(batches_of(40, Instruction(0.1, 4), batch_share=0.3).steps) == 3
