"""Whatever a user does to `Client` takes effect."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import byzlab
from byzlab.core.edits import definition_digest
from clients import Client

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
KEPT = ["local.momentum=0.9", "local.keep_state=true", "num_clients=3"]


def weights_after(rounds, *overrides):
    server = byzlab.build(overrides).server
    for _ in range(rounds):
        server.run_round()
    return server.model.weights


def test_the_shipped_client_gets_the_fast_engine():
    digest = definition_digest(ROOT / "clients.py", "Client")
    assert byzlab.build().population.engine.name == "batched", f"Client's digest is {digest}"


def test_an_edit_to_the_file_takes_effect(tmp_path):
    for name in ("main.py", "server.py"):
        shutil.copy(ROOT / name, tmp_path)
    for name in ("aggregators", "attacks", "byzlab", "conf"):
        shutil.copytree(ROOT / name, tmp_path / name)
    source, line = (ROOT / "clients.py").read_text(), "    def train(self) -> None:\n"
    (tmp_path / "clients.py").write_text(source.replace(line, f"{line}        raise OSError(7)\n"))
    command = [sys.executable, "main.py", "rounds=1"]
    environment = os.environ | {"PYTHONPATH": ""}
    ended = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "since Client has been edited" in ended.stderr
    assert ended.stderr.endswith("OSError: 7\n")


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("self.K_avg = 3", "self.K_avg = 4", True),
        ("v.clone() if", "v if", True),
        ("from torch.nn import functional", "from mine import functional", True),
        ("the moving average's window", "reworded", False),
        ("The number of training samples.", "Reworded.", False),
        ("Client has been edited", "Client was edited", False),
    ],
)
def test_which_edits_count(old, new, counts, tmp_path):
    source = (ROOT / "clients.py").read_text()
    assert old in source
    (tmp_path / "clients.py").write_text(source.replace(old, new))
    digests = {definition_digest(folder / "clients.py", "Client") for folder in (ROOT, tmp_path)}
    assert len(digests) == 1 + counts


def test_a_patch_takes_effect_and_never_gets_the_stored_result(run, monkeypatch):
    plain = run("rounds=3")
    with monkeypatch.context() as patch:
        patch.setattr(Client, "data_transform", lambda _, data, target: (data, 9 - target))
        assert run("rounds=3").summary["accuracy"] < 0.1 < 0.4 < plain.summary["accuracy"]
        with pytest.raises(byzlab.InputError, match=r"Client\.data_transform has been patched"):
            run("engine=batched")
    assert run("rounds=3").reused


def test_a_patch_in_the_middle_of_a_run_keeps_the_momentum(monkeypatch):
    expected, server, calls = weights_after(2, *KEPT), byzlab.build(KEPT).server, []
    server.run_round()
    train = Client.train
    monkeypatch.setattr(Client, "train", lambda self: calls.append(self.cid) or train(self))
    server.run_round()
    assert calls == [0, 1, 2]
    torch.testing.assert_close(server.model.weights, expected)


def test_a_client_may_clear_its_kept_momentum(monkeypatch):
    forgetful = weights_after(2, *KEPT, "local.keep_state=false")
    monkeypatch.setattr(Client, "keep_optimizer_state", False)
    torch.testing.assert_close(weights_after(2, *KEPT), forgetful)


def own_training(self):
    optimizer = torch.optim.SGD(self.model.parameters(), lr=0.05)
    for data, target in self.dataLoader:
        optimizer.zero_grad()
        (2 * torch.nn.functional.cross_entropy(self.model(data), target)).backward()
        optimizer.step()
    self.isTrained = True


def test_a_loss_and_an_optimiser_of_ones_own_are_reported_and_corrected(monkeypatch):
    # Twice the loss at half the rate is the same training, if the proximal term doubles too.
    plain = byzlab.build(["local.proximal=1"]).server.run_round().updates
    monkeypatch.setattr(Client, "train", own_training)
    own = byzlab.build(["local.proximal=2"]).server.run_round().updates
    assert own.losses == pytest.approx(2 * plain.losses, rel=1e-5)
    torch.testing.assert_close(own.deltas, plain.deltas)


def test_training_that_corrections_cannot_reach_is_refused(monkeypatch):
    def by_hand(self):
        next(iter(self.dataLoader))
        next(self.model.parameters()).data += 1
        self.isTrained = True

    monkeypatch.setattr(Client, "train", by_hand)
    with pytest.raises(byzlab.InputError, match="without a torch optimiser's step"):
        weights_after(1, "algorithm=scaffold")
