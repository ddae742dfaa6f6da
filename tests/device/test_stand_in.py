"""The stand-in catches planted faults. Where there is a GPU, it must behave as listed here too."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn
from torch.func import grad, vmap

import byzlab
from aggregators.median import Median
from tests.device.waits import waits_in

# Each takes four numbers on the device, and four on the host.
REFUSED = {
    "numpy": lambda there, here: there.numpy(),
    "asarray": lambda there, here: np.asarray(there),
    "sum": lambda there, here: there + here,
    "factory without a device": lambda there, here: there * torch.ones(4),
    "from_numpy": lambda there, here: there @ torch.from_numpy(here.numpy()),
    "stack of scalars": lambda there, here: torch.stack([there[0], here[0]]),
    "into a host scalar": lambda there, here: here[0].add_(there[0]),
    "out": lambda there, here: torch.neg(there, out=here),
    "index of the device": lambda there, here: here[there.long()],
    "index_select": lambda there, here: there.index_select(0, here.long()),
    "values of the host": lambda there, here: there.__setitem__(there.long(), here),
    "a layer left behind": lambda there, here: nn.Linear(4, 1)(there),
    "under vmap": lambda there, here: vmap(lambda row: row * here)(there[None]),
    "a gradient": lambda there, here: grad(torch.sum)(there) + here,
    "a copied parameter": lambda there, here: deepcopy(nn.Parameter(there)) + here,
    "host generator": lambda there, here: there.normal_(generator=torch.Generator()),
    "device generator": lambda there, here: torch.rand(4, generator=torch.Generator("cuda")),
    "integer product": lambda there, here: there.long()[None] @ there.long()[:, None],
}
WAITING = {
    "item": lambda there, here: there[0].item(),
    "float": lambda there, here: float(there[0]),
    "condition": lambda there, here: 1 if there[0] else 0,
    "tolist": lambda there, here: there.tolist(),
    "cpu": lambda there, here: there.cpu().numpy(),
    "forced numpy": lambda there, here: there.numpy(force=True),
    "copy to the host": lambda there, here: here.copy_(there),
    "upload": lambda there, here: here.to(there),
    "new_tensor": lambda there, here: there.new_tensor([1.0]),
    "mask": lambda there, here: there[there > 1],
    "nonzero": lambda there, here: there.nonzero(),
    "index of the host": lambda there, here: there[np.array([0, 1])],
    "a tensor as a position": lambda there, here: there[there.argmax()],
}
FREE = {
    "arithmetic": lambda there, here: (there * 2).sum(),
    "a host scalar": lambda there, here: there * here[1],
    "non_blocking": lambda there, here: here.to("cuda", non_blocking=True) + there,
    "factory": lambda there, here: torch.ones(4, device=there.device) + there,
    "index of the device": lambda there, here: there[there.long()],
    "filling by a mask": lambda there, here: there.__setitem__(there > 1, 0),
    "device generator": lambda there, here: there.normal_(generator=torch.Generator("cuda")),
    "a layer moved along": lambda there, here: nn.Linear(4, 1).to(there, non_blocking=True)(there),
    "the host alone": lambda there, here: (here + 1).numpy(),
}


@pytest.fixture
def tensors(request, gpu_or_stand_in):
    yield torch.arange(4.0, device="cuda"), torch.arange(4.0)
    if gpu_or_stand_in is not None:
        assert len(gpu_or_stand_in.faults) == ("refused" in request.node.originalname)
        gpu_or_stand_in.faults.clear()


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused(name, tensors):
    with pytest.raises((RuntimeError, TypeError), match=r"device|not implemented"):
        REFUSED[name](*tensors)


@pytest.mark.parametrize("name", WAITING)
def test_it_waits_once(name, tensors):
    assert waits_in(lambda: WAITING[name](*tensors)).total() == 1


@pytest.mark.parametrize("name", FREE)
def test_it_neither_fails_nor_waits(name, tensors):
    assert not waits_in(lambda: FREE[name](*tensors))


def test_a_move_copies(tensors):
    there, here = tensors
    there.cpu().zero_()
    here.to("cuda").zero_()
    assert there.tolist() == here.tolist() == [0, 1, 2, 3]
    assert there.is_cuda and here.is_cpu


def with_rule(monkeypatch, aggregate, *overrides):
    monkeypatch.setattr(Median, "aggregate", lambda _, updates, context: aggregate(updates.deltas))
    return byzlab.build(["aggregator=median", "device=cuda", "local.steps=1", *overrides])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda rows: rows.numpy(), "to numpy"),
        (lambda rows: torch.ones(len(rows)) @ rows, "on the same device"),
        (lambda rows: rows.clone().normal_(generator=torch.Generator()), "another device type"),
    ],
)
def test_a_rule_cannot_hide_its_fault(fault, message, stand_in, monkeypatch):
    def aggregate(rows):
        with pytest.raises((RuntimeError, TypeError)):
            fault(rows)
        return rows[0]

    with_rule(monkeypatch, aggregate).step()
    [found] = stand_in.faults
    assert found.startswith(f"{__file__}:{fault.__code__.co_firstlineno}: ") and message in found
    stand_in.faults.clear()


@pytest.mark.parametrize("clients", [3, 7])
def test_a_wait_for_each_client_is_counted_at_its_line(clients, stand_in, monkeypatch):
    def aggregate(rows):
        return rows[np.argmin([float(row.norm()) for row in rows])]

    waits = waits_in(with_rule(monkeypatch, aggregate, f"num_clients={clients}").step)
    assert waits[f"{__file__}:{aggregate.__code__.co_firstlineno + 1}"] == clients


def test_float32_is_not_narrowed_to_tf32(gpu_or_stand_in, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    byzlab.build(["device=cuda"])
    assert not torch.backends.cudnn.allow_tf32
