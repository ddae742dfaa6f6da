"""The server's own update does as much work as a typical client's."""

from dataclasses import replace

import pytest

import byzlab
from byzlab.core.tasks import Instruction
from byzlab.protocol.root_work import root_instruction


@pytest.fixture(scope="module")
def plan():
    return byzlab.build(["model=logreg"]).server.plan


@pytest.mark.parametrize(
    ("work", "drop_last", "steps", "batch"),
    [
        ({"epochs": 2}, False, 8, 32),  # 100 samples are 4 batches
        ({"epochs": 2}, True, 6, 32),
        ({"steps": 5}, False, 5, 32),
        ({"minibatch": 0.1}, False, 1, 10),
    ],
)
def test_the_root_takes_the_median_rate_and_steps(plan, work, drop_last, steps, batch):
    given = {c: Instruction(lr, 32, **work) for c, lr in enumerate([0.3, 0.2, 0.01, 0.2])}
    sizes = {0: 40, 1: 100, 2: 1e30, 3: float("nan")}
    root = root_instruction(replace(plan, drop_last=drop_last), given, sizes)
    assert (root.lr, root.steps, root.batch_size, root.minibatch) == (0.2, steps, batch, None)


def test_fltrusts_step_is_about_as_long_as_a_clients():
    # Each client has some 670 samples, and the root 20.
    few = ["num_clients=2", "aggregator=fltrust", "aggregator.root_size=20", "local.lr=0.001"]
    report = byzlab.build(few).server.run_round()
    assert report.outcome.delta.norm() > 0.9 * report.updates.deltas.norm(dim=1).min()
