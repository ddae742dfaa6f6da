"""Local algorithms against their formulas, with gradients taken by plain autograd."""

from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from torch.nn import functional

import byzlab
from byzlab.core.layout import ModelState
from byzlab.core.tasks import Instruction, Task
from byzlab.core.updates import Updates

pytestmark = pytest.mark.parametrize("engine", ["compiled", "batched", "loop"])

# Whole-shard batches, so that the formulas need no knowledge of the sampling.
FULL_BATCH = ["model=logreg", "num_clients=2", "local.batch_size=5000", "local.lr=0.1"]


def gradient(simulation, weights):
    workload = simulation.workload
    model, data = (
        deepcopy(workload.model),
        workload.data.dataset.train.take(workload.data.shards[0]),
    )
    workload.layout.write(model, ModelState(weights, {}))
    functional.cross_entropy(model(data.inputs), data.labels).backward()
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


def next_delta(simulation):
    return simulation.server.run_round().updates.deltas[0]


def train(simulation, tasks):
    updates = Updates.of(torch.empty(len(tasks), simulation.workload.layout.size))
    simulation.population.engine.train(dict(enumerate(tasks)), updates)
    return updates.deltas


def test_fedprox(engine):
    simulation = byzlab.build(
        [*FULL_BATCH, f"engine={engine}", "local.steps=2", "local.proximal=3"]
    )
    start = simulation.server.model.weights
    first = -0.1 * gradient(simulation, start)
    second = -0.1 * (gradient(simulation, start + first) + 3 * first)
    torch.testing.assert_close(next_delta(simulation), first + second)


def test_clipping(engine):
    simulation = byzlab.build([*FULL_BATCH, f"engine={engine}", "local.clip=0.25"])
    unclipped = gradient(simulation, simulation.server.model.weights)
    assert unclipped.norm() > 0.25
    torch.testing.assert_close(next_delta(simulation), -0.1 * 0.25 * unclipped / unclipped.norm())


@pytest.mark.parametrize(
    ("settings", "old", "new"),
    [
        (["local.keep_state=true"], 0.9, 1),
        (["local.keep_state=true", "local.damped=true"], 0.09, 0.1),
        ([], 0, 1),
    ],
)
def test_worker_momentum(engine, settings, old, new):
    overrides = [*FULL_BATCH, f"engine={engine}", "local.steps=1", "local.momentum=0.9", *settings]
    simulation, gradients = byzlab.build(overrides), []
    for _ in range(2):
        gradients.append(gradient(simulation, simulation.server.model.weights))
        delta = next_delta(simulation)
    torch.testing.assert_close(delta, -0.1 * (old * gradients[0] + new * gradients[1]))


def test_each_task_has_its_own_start_rate_and_mask(engine):
    simulation = byzlab.build([*FULL_BATCH, f"engine={engine}"])
    start, mask = ModelState(torch.randn(650) / 10, {}), (torch.arange(650) % 2).float()
    special = Task(0, 1, start, Instruction(lr=0.5, batch_size=5000), gradient_mask=mask)
    plain = Task(1, 1, simulation.server.model, Instruction(lr=0.1, batch_size=16))
    expected = -0.5 * mask * gradient(simulation, start.weights)
    torch.testing.assert_close(train(simulation, [special, plain])[0], expected)


def test_a_clients_update_ignores_its_neighbours_and_its_row(engine):
    noisy = ["model.dropout=0.5", "local.momentum=0.9", "local.weight_decay=0.1", "num_clients=9"]
    simulation = byzlab.build([*noisy, f"engine={engine}"])
    task = Task(1, 1, simulation.server.model, Instruction(lr=0.1, batch_size=16))
    neighbour = replace(task, client=0, instruction=Instruction(lr=0.3, batch_size=50, epochs=5))
    torch.testing.assert_close(
        train(simulation, [neighbour, task])[1], train(simulation, [task])[0]
    )


def test_a_nan_does_not_stay_in_kept_momentum(engine):
    kept = ["local.momentum=0.9", "local.keep_state=true"]
    simulation = byzlab.build([*FULL_BATCH, f"engine={engine}", *kept])
    task = Task(0, 1, simulation.server.model, Instruction(lr=0.1, batch_size=5000))
    poisoned = replace(task, poison=lambda inputs, labels, rng: (inputs * torch.nan, labels))
    assert train(simulation, [poisoned]).isnan().all()
    expected = -0.1 * gradient(simulation, task.start.weights)
    torch.testing.assert_close(train(simulation, [replace(task, round=2)])[0], expected)
