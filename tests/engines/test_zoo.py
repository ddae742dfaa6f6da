"""Whatever engine a model gets, the result is that of plain torch."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import byzlab
from byzlab.core.tasks import Task
from byzlab.engines.batched import BatchedEngine
from byzlab.engines.batches import Batches
from tests.engines import zoo

pytestmark = pytest.mark.filterwarnings("ignore:.*(deprecated|Full backward hook)")

CLIENTS, RATE, DECAY = 3, 0.02, 0.1
SETTINGS = [
    "model=custom",
    f"model._target_={zoo.__name__}.make",
    "partition=dirichlet",
    "num_clients=40",  # so that a client takes a few steps, and its last batch is short
    "local.batch_size=16",
    f"local.lr={RATE}",
    f"local.weight_decay={DECAY}",
]
ALONE = "lstm", "gru", "attention", "transformer", "padding row", "scaled by frequency", "bag"


@pytest.fixture(autouse=True)
def _stack_convolutions_as_a_gpu_does(monkeypatch):
    def height(engine, _):
        return 1 if engine._workload.traits.trains_alone else CLIENTS

    monkeypatch.setattr(BatchedEngine, "_stack_height", height)


def build(part, *overrides):
    return byzlab.build([*SETTINGS, f'+model.part="{part}"', *overrides])


def train(simulation):
    instructions = dict.fromkeys(range(CLIENTS), simulation.workload.default_instruction)
    start = simulation.server.model
    return simulation.population.train(1, start, instructions).trained_models(start)


def loaded(part, state):
    model = zoo.make(part)
    model.load_state_dict(state)
    return model


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5, check_dtype=False)


@pytest.mark.parametrize("part", zoo.STACKABLE | zoo.OTHERS)
@pytest.mark.slow
def test_training_and_evaluation_are_plain_torchs(part):
    simulation = build(part)
    workload, start = simulation.workload, simulation.server.model
    if part in zoo.STACKABLE:
        assert workload.traits.unbatchable is None
    if part in zoo.STACKABLE or part in ALONE:
        assert simulation.population.engine.name != "loop"
    trained, function = train(simulation), workload.function()
    for client, state in trained.items():
        model = loaded(part, workload.model.state_dict())
        model.train()
        optimizer = torch.optim.SGD(model.parameters(), RATE, weight_decay=DECAY)
        task = Task(client, 1, start, workload.default_instruction)
        for inputs, labels in Batches(workload, task):
            optimizer.zero_grad()
            functional.cross_entropy(model(inputs), labels).backward()
            optimizer.step()
        for name, values in workload.layout.unflatten(state.weights).items():
            assert_close(values, model.get_parameter(name).detach())
        for name in (*workload.layout.buffer_names, *workload.layout.constant_names):
            own = state.buffers.get(name, workload.model.get_buffer(name))
            assert_close(own, model.get_buffer(name))

    function, samples = (
        function.with_buffers(state.buffers),
        workload.data.dataset.test.take(np.arange(9)),
    )
    model = loaded(part, function.module(state.weights).state_dict())
    model.eval()
    outputs = model(samples.inputs.clone())
    functional.cross_entropy(outputs, samples.labels).backward()
    slopes = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
    both = torch.stack([start.weights, state.weights])
    assert_close(function.predict(both, samples.inputs)[1], outputs.detach())
    assert_close(function.gradient(both, samples)[1], workload.layout.gather(slopes, both[1]))
    assert torch.equal(both[1], state.weights)


@pytest.mark.parametrize("part", zoo.RANDOM)
@pytest.mark.slow
def test_a_random_model_gives_one_result_under_any_engine(part):
    first, second = build(part), build(part, "engine=loop")
    for ours, theirs in zip(train(first).values(), train(second).values(), strict=True):
        assert_close(ours.weights, theirs.weights)
    if part != "own generator":  # which its user has left unseeded for evaluation
        assert first.evaluate()["loss"] == pytest.approx(second.evaluate()["loss"], rel=1e-5)
