from types import SimpleNamespace

import numpy as np
import pytest
import torch

import byzlab
from attacks import View
from byzlab.core.layout import ModelState
from byzlab.core.randomness import Keys
from byzlab.core.updates import Updates


@pytest.fixture
def craft():
    """An attack's answer and log, when its clients follow the `honest` rows."""

    def craft(
        attack, honest, attackers=1, own=None, ids=None, round=1, rehearse=None, weights=None
    ):
        honest = torch.as_tensor(honest, dtype=torch.float32)
        own = torch.zeros(attackers, honest.shape[1]) if own is None else own
        updates = Updates.of(torch.cat([honest, own]), ids)
        honest_rows, rows = np.split(np.arange(len(updates)), [len(honest)])
        model = None if weights is None else ModelState(weights, {})
        double = SimpleNamespace(judge=lambda sent: SimpleNamespace(delta=rehearse(sent)))
        understudy = SimpleNamespace(fork=lambda draw: double)
        view = View(
            round, Keys(0), attack, updates, rows, honest_rows, model, {}, lambda: understudy
        )
        return attack.craft(view), view.log

    return craft


@pytest.fixture
def prepared():
    """The attack of a run on digits with four attackers."""

    def prepared(name, *overrides):
        simulation = byzlab.build([f"attack={name}", "num_byzantine=4", *overrides])
        return simulation.adversary.groups[0].attack

    return prepared


@pytest.fixture
def play():
    """A whole run in memory: its rows and its summary."""

    def play(*overrides, **options):
        simulation, rows = byzlab.build(overrides, **options), []
        while not simulation.done:
            rows.append(simulation.step())
        return rows, simulation.summarise(rows)

    return play


@pytest.fixture(scope="session")
def outside_samples(tmp_path_factory):
    """An .npz file of 8x8 chequerboards, which no digit resembles."""
    board = np.indices((8, 8)).sum(axis=0) % 2
    images = (board * np.random.default_rng(0).integers(100, 256, (30, 8, 8))).astype(np.uint8)
    file = tmp_path_factory.mktemp("outside") / "boards.npz"
    np.savez(file, x_train=images[:20], x_test=images[20:])
    return file
