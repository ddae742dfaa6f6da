import pytest
import torch

import byzlab

SUBCLASSES = """
from clients import Client


class Scales(Client):
    def getDelta(self):
        return {name: self.factor * value for name, value in self.stateChange.items()}


class Forwards(Scales):
    def __init__(self, *args, factor: float = 1, **kwargs):
        super().__init__(*args, **kwargs)
        self.factor = factor


class Pops(Scales):
    def __init__(self, *args, **kwargs):
        self.factor = kwargs.pop("factor")
        super().__init__(*args, **kwargs)


class Leads(Scales):
    def __init__(self, factor=1, **kwargs):
        super().__init__(**kwargs)
        self.factor = factor


class Renames(Scales):
    def __init__(self, cid, net, loader, *rest, factor=1):
        super().__init__(cid, net, loader, *rest)
        self.factor = factor
"""


@pytest.fixture
def deltas(tmp_path, monkeypatch):
    (tmp_path / "constructors.py").write_text(SUBCLASSES)
    monkeypatch.syspath_prepend(tmp_path)
    small = ["model=logreg", "num_clients=2", "local.steps=2"]
    return lambda *more: byzlab.build([*small, *more]).server.run_round().updates.deltas


@pytest.mark.parametrize("name", ["Forwards", "Pops", "Leads", "Renames"])
def test_a_constructor_takes_configured_parameters(name, deltas):
    doubled = deltas(f"client._target_=constructors.{name}", "+client.factor=2")
    torch.testing.assert_close(doubled, 2 * deltas())


@pytest.mark.parametrize(
    ("setting", "message"),
    [("facter=2", "facter"), ("factor=big", "client.factor"), ("inner_epochs=2", "given by")],
)
def test_a_wrong_parameter_is_named(setting, message, deltas):
    with pytest.raises(byzlab.InputError, match=message):
        deltas("client._target_=constructors.Forwards", f"+client.{setting}")
