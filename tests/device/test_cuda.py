"""Whole runs with device=cuda. They need a GPU, or --stand-in."""

import pytest
import torch

import byzlab
from tests.device.parts import every_part, overrides_of

pytestmark = pytest.mark.usefixtures("cuda")

ATTACKED = ["attack=sign_flip", "num_byzantine=2", "num_clients=16", "partition=dirichlet"]
DEFENCES = {
    name: lines for name, lines in every_part().items() if name.startswith(("aggregator=", "pre="))
}


@pytest.mark.parametrize("defence", DEFENCES)
def test_every_defence_resumes_to_the_same_bits(defence, resumes):
    normalised = f"model.batch_norm={'dp_fedavg' not in defence}"
    lines = [*ATTACKED, DEFENCES[defence], normalised, "device=cuda", "rounds=6"]
    resumes(*overrides_of(" ".join(lines)), after=4)


def test_dp_sgd_resumes_to_the_same_bits(resumes):
    resumes("algorithm=dp_sgd", "model.dropout=0.2", "device=cuda", "rounds=3", after=1)


def test_convolutions_and_dropout_repeat(resumes):
    resumes("model=bucketing_cnn", "device=cuda", "rounds=3", after=1)


def test_a_gpu_draws_the_batches_and_masks_of_a_cpu():
    on_cpu, on_gpu = (
        byzlab.build([*ATTACKED, "model.dropout=0.5", f"device={device}"]).server.run_round()
        for device in ("cpu", "cuda")
    )
    assert on_gpu.updates.deltas.is_cuda and on_gpu.outcome.delta.is_cuda
    torch.testing.assert_close(on_gpu.updates.deltas.cpu(), on_cpu.updates.deltas)
