import pytest
import torch

import byzlab

MODELS = [["model=mlp"], ["model=resnet20", "model.width=4", "model.norm=batch"]]


def first_round(*overrides):
    simulation = byzlab.build(["num_clients=3", "local.steps=2", "local.lr=0.01", *overrides])
    return simulation, simulation.server.run_round().updates


@pytest.mark.parametrize("engine", ["batched", "loop"])
@pytest.mark.parametrize("model", MODELS)
def test_updates_are_float32_and_differ_as_bfloat16_rounds(model, engine):
    full = first_round(*model, f"engine={engine}")[1]
    mixed = first_round(*model, f"engine={engine}", "precision=bfloat16")[1]
    assert mixed.deltas.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    assert {b.dtype for b in mixed.buffers.values()} <= {torch.float32, torch.int64}
    # bfloat16 has 8 bits, and float32 24. Twenty layers compound the error.
    assert 2**-12 < (mixed.deltas - full.deltas).norm() / full.deltas.norm() < 0.5


def test_every_step_sees_the_latest_weights():
    """Autocast's cache of cast weights would freeze the forward pass at the first step."""
    given = "num_clients=1", "local.epochs=3", "rounds=1", "engine=loop", "precision=bfloat16"
    assert byzlab.build(given).step()["accuracy"] > 0.85


def test_evaluation_stays_in_full_precision():
    full, mixed = (byzlab.build([f"precision={p}"]).evaluate() for p in ("float32", "bfloat16"))
    assert full == mixed


def test_the_compiled_engine_refuses_it():
    with pytest.raises(byzlab.InputError, match="float32 only"):
        byzlab.build(["engine=compiled", "precision=bfloat16"])
