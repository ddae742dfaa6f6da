import pytest
import torch
from torch import nn
from torch.nn import functional

import byzlab
from byzlab.engines import function

MODELS = {
    "dense": [],
    "compiled": ["model.dropout=0.5"],
    "stacked": ["model.batch_norm=true"],
    "one on each thread": ["model=lenet", "engine=batched"],
}


@pytest.fixture(params=MODELS)
def case(request):
    simulation = byzlab.build(MODELS[request.param])
    simulation.step()
    state, workload = simulation.server.model, simulation.workload
    candidates = state.weights + 0.05 * torch.randn(5, len(state.weights))
    model = workload.function().with_buffers(state.buffers)
    return model, simulation.model(), candidates, workload.data.dataset.test.take(range(50))


@pytest.mark.parametrize("budget", [1, 100_000, 16 << 20])
def test_it_is_plain_torch_however_the_work_is_cut(case, budget, monkeypatch):
    monkeypatch.setattr(function, "_CPU_CHUNK_BYTES", budget)
    model, module, candidates, samples = case
    logits, losses, gradients = [], [], []
    for weights in candidates:
        nn.utils.vector_to_parameters(weights, module.parameters())
        logits.append(module(samples.inputs))
        losses.append(functional.cross_entropy(logits[-1], samples.labels))
        slopes = torch.autograd.grad(losses[-1], list(module.parameters()))
        gradients.append(torch.cat([slope.reshape(-1) for slope in slopes]))
    for method, given, expected in (
        (model.predict, samples.inputs, logits),
        (model.loss, samples, losses),
        (model.gradient, (samples.inputs, samples.labels), gradients),
    ):
        torch.testing.assert_close(method(candidates, given), torch.stack(expected))
        torch.testing.assert_close(method(candidates[2], given), expected[2])
    torch.testing.assert_close(model.module(candidates[1])(samples.inputs), logits[1])
    leaves = candidates.clone().requires_grad_()
    model.loss(leaves, samples).sum().backward()
    torch.testing.assert_close(leaves.grad, torch.stack(gradients))


def test_a_model_that_overflows_is_the_worst(case):
    model, _, candidates, samples = case
    candidates[0], candidates[1] = torch.nan, 1e38 * candidates[1].sign()
    losses = model.loss(candidates, samples)
    assert losses[:2].tolist() == [torch.inf] * 2
    assert losses[2:].isfinite().all()


def test_no_piece_outgrows_the_budget(monkeypatch):
    workload = byzlab.build(["engine=batched"]).workload
    monkeypatch.setattr(function, "_CPU_CHUNK_BYTES", 100 * workload.traits.activation_bytes)
    model, inputs, pieces = workload.function(), workload.data.dataset.test.inputs, []
    for count in (20, 250):
        weights = torch.zeros(40, workload.layout.size)
        model._pieces(weights, inputs[:count], lambda out, _: pieces.append(out.shape[:2]))
    assert set(pieces) == {(5, 20), (1, 100), (1, 50)}


def test_wrong_arguments_are_named():
    workload = byzlab.build(["model=logreg"]).workload
    with pytest.raises(byzlab.InputError, match=r"\[650\] or \[k, 650\], not \[3\]"):
        workload.function().loss(torch.zeros(3), workload.data.dataset.test)
    with pytest.raises(byzlab.InputError, match="sets root_size"):
        workload.function().loss(torch.zeros(650), None)
