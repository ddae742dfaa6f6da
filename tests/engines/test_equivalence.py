"""The other engines against the loop engine, which is plain `torch.optim.SGD`.

The batched one is compared in float64. In float32 a rounding error now and then flips a ReLU, and
a tolerance wide enough for that would hide real faults.
"""

import sys
from dataclasses import replace
from types import ModuleType

import pytest
import torch

import byzlab
from byzlab.data.digits import digits

UNEQUAL = ["partition=dirichlet", "partition.alpha=0.3", "num_clients=7", "local.lr=0.02"]

CASES = {
    "unequal sizes": [],
    "momentum": ["local.momentum=0.9", "local.epochs=2"],
    "kept momentum": ["local.momentum=0.9", "local.keep_state=true", "per_round=5"],
    "damped momentum": [
        "local.momentum=0.9",
        "local.damped=true",
        "local.keep_state=true",
        "local.steps=1",
    ],
    "weight decay": ["local.weight_decay=0.1", "local.momentum=0.5"],
    "batch norm": ["model.batch_norm=true", "local.momentum=0.5", "local.epochs=2"],
    "dropout": ["model.dropout=0.5"],
    "dropout and batch norm": ["model.dropout=0.5", "model.batch_norm=true"],
    "convolutions": ["model=lenet", "local.momentum=0.5"],
    "steps past an epoch": ["local.steps=12"],
    "whole batches only": ["local.drop_last=true"],
    "proximal and clipped": ["local.proximal=1.0", "local.clip=0.5"],
    "kept adam": ["local.optimizer={_target_:torch.optim.AdamW}", "local.keep_state=true"],
    "nesterov, convolved": [
        "local.optimizer={_target_:torch.optim.SGD,nesterov:true}",
        *("local.momentum=0.5", "model=lenet", "local.clip=0.5", "local.keep_state=true"),
    ],
    "poisoned batches": ["attack=label_flip", "num_byzantine=2"],
}


def double_digits():
    dataset = digits()
    return replace(dataset, train=replace(dataset.train, inputs=dataset.train.inputs.double()))


@pytest.fixture
def float64(monkeypatch):
    monkeypatch.setitem(sys.modules, "doubles", ModuleType("doubles"))
    sys.modules["doubles"].digits = double_digits
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def play(overrides, rounds=3):
    server = byzlab.build(overrides).server
    reports = [server.run_round() for _ in range(rounds)]
    return server.model, reports[-1].updates


def assert_engines_agree(overrides):
    overrides = [*overrides, "dataset._target_=doubles.digits"]
    loop, loop_updates = play([*overrides, "engine=loop"])
    batched, batched_updates = play([*overrides, "engine=batched"])
    assert loop_updates.deltas.abs().amax(dim=1).min() > 1e-4
    torch.testing.assert_close(batched_updates.deltas, loop_updates.deltas, atol=1e-12, rtol=1e-9)
    torch.testing.assert_close(batched.weights, loop.weights, atol=1e-12, rtol=1e-9)
    torch.testing.assert_close(dict(batched.buffers), dict(loop.buffers))
    assert batched_updates.losses == pytest.approx(loop_updates.losses, rel=1e-9)
    assert batched_updates.samples.tolist() == loop_updates.samples.tolist()


@pytest.mark.parametrize("case", CASES)
def test_engines_agree(case, float64):
    assert_engines_agree(UNEQUAL + CASES[case])


@pytest.mark.parametrize("case", CASES)
def test_engines_agree_on_a_gpu(case, cuda, float64):
    assert_engines_agree([*UNEQUAL, *CASES[case], "device=cuda"])


@pytest.mark.parametrize("case", [case for case in CASES if "batch norm" not in case])
def test_the_compiled_engine_agrees(case):
    # It has float32 only. In a second round, one of LeNet's ReLUs flips for one client.
    overrides, rounds = [*UNEQUAL, *CASES[case]], 1 if case == "convolutions" else 2
    loop, compiled = (play([*overrides, f"engine={e}"], rounds)[1] for e in ("loop", "compiled"))
    torch.testing.assert_close(compiled.deltas, loop.deltas, atol=1e-6, rtol=1e-4)
    assert compiled.losses == pytest.approx(loop.losses, rel=1e-5)
    assert compiled.samples.tolist() == loop.samples.tolist()
