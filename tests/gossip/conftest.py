import sys

import pytest
import torch

import byzlab


@pytest.fixture
def small():
    return ["num_clients=8", "model=logreg", "local.steps=2", "rounds=4", "topology.floor=false"]


@pytest.fixture
def build(small):
    return lambda *overrides, **options: byzlab.build([*small, *overrides], **options)


@pytest.fixture
def models():
    def models(simulation):
        nodes = simulation.server
        return torch.stack([nodes.model_of(node).weights for node in nodes.participants])

    return models


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """Writes a user's module and an option that names `Mine` in it, and gives their folder."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(group, source):
        (tmp_path / "mine" / group).mkdir(parents=True)
        (tmp_path / "mine" / group / "mine.yaml").write_text("_target_: at_a_node.Mine\n")
        (tmp_path / "mine" / "at_a_node.py").write_text(source)
        return tmp_path / "mine"

    yield write
    sys.modules.pop("at_a_node", None)
