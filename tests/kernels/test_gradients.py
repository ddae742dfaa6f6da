"""What else runs through the kernels, against plain torch."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

import byzlab

MODELS = [["model=mlp", "model.dropout=0.5"], ["model=lenet"]]


def built(*overrides):
    simulation = byzlab.build(overrides)
    samples = simulation.workload.data.dataset.train.take(np.arange(37))
    module = simulation.model().eval()
    return simulation.workload.function(), simulation.server.model.weights, module, samples


def flat_gradient(loss, module):
    parts = torch.autograd.grad(loss, module.parameters(), materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])


@pytest.mark.parametrize("model", MODELS)
def test_gradients_by_the_weights_and_the_inputs(model):
    function, weights, module, samples = built(*model, "engine=compiled")
    inputs = samples.inputs.clone().requires_grad_()
    plain = functional.cross_entropy(module(inputs), samples.labels)
    ours = function.loss(weights, (inputs, samples.labels))
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(3 * loss, inputs, retain_graph=True) for loss in (ours, plain))
    )
    torch.testing.assert_close(function.gradient(weights, samples), flat_gradient(plain, module))


@pytest.mark.parametrize("engine", ["compiled", "loop"])
@pytest.mark.parametrize("model", MODELS)
def test_the_gradient_of_a_loss_on_the_features(model, engine):
    def loss(features, labels):
        return (features.square().mean(dim=1) * labels).mean()

    function, weights, module, samples = built(*model, f"engine={engine}")
    expected = flat_gradient(loss(module[:-1](samples.inputs), samples.labels), module)
    found = function.feature_gradient(weights, samples, str(len(module) - 1), loss)
    torch.testing.assert_close(found, expected)


def test_adam_through_the_kernels_is_torchs(resumes):
    adam = "local.optimizer={_target_:torch.optim.Adam,eps:1e-3}", "local.keep_state=true"
    given = *adam, "local.lr=0.01", "num_clients=3", "local.steps=3", "rounds=2"
    models = []
    for engine in ("compiled", "loop"):
        simulation = byzlab.build([*given, f"engine={engine}"])
        while not simulation.done:
            simulation.step()
        models.append(simulation.server.model.weights)
    torch.testing.assert_close(*models)
    resumes(*given, "engine=compiled", after=1)


@pytest.mark.slow
@pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() != "AVX512", reason="The other tests have that width."
)
def test_the_kernels_with_eight_floats_in_a_register():
    names = "test_passes.py", "test_columns.py", "test_winograd.py"
    files = [str(Path(__file__).with_name(name)) for name in names]
    environment = os.environ | {"ATEN_CPU_CAPABILITY": "avx2"}
    words = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files]
    ended = subprocess.run(words, env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout
