"""Whole runs with device=cuda. They skip without a GPU."""

import warnings

import pytest
import torch

import byzlab
from byzlab.config.options import option_names

pytestmark = pytest.mark.usefixtures("cuda")

ATTACKED = ["attack=sign_flip", "num_byzantine=2", "num_clients=16", "partition=dirichlet"]
DEFENCES = [f"aggregator={name}" for name in option_names("aggregator")] + [
    f"pre={name}" for name in option_names("pre")
]


@pytest.mark.parametrize("defence", DEFENCES)
def test_every_defence_resumes_to_the_same_bits(defence, resumes):
    normalised = f"model.batch_norm={'dp_fedavg' not in defence}"
    resumes(*ATTACKED, defence, normalised, "device=cuda", "rounds=6", after=4)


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


@pytest.mark.parametrize(
    "overrides",
    [
        ["attack=alie", "pre=nnm", "aggregator=trimmed_mean"],
        ["attack=additive_noise", "aggregator=centered_clipping"],
        ["attack=targeted_flip", "aggregator=krum"],
        ["attack=backdoor", "aggregator=median", "selection=power_of_choice"],
    ],
)
def test_synchronisation_does_not_grow_with_the_cohort(overrides):
    def synchronisations(n):
        local = ["local.steps=2", "local.momentum=0.9", "local.keep_state=true"]
        sizes = [f"num_clients={n}", f"num_byzantine={n // 5}"]
        simulation = byzlab.build([*overrides, *local, *sizes, "device=cuda"])
        simulation.step()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                simulation.step()
            finally:
                torch.cuda.set_sync_debug_mode("default")
        return sum("synchronizing CUDA operation" in str(warning.message) for warning in caught)

    assert 0 < synchronisations(100) <= synchronisations(20)
