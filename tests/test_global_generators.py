"""One seed gives one result, wherever a user's code draws from a global generator."""

import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import torch

import byzlab
from byzlab.selection.base import Selector


def draw():
    return (np.random.rand() + np.random.randn() ** 2 + random.random() + float(torch.rand(()))) / 3


class Rule(byzlab.Aggregator):
    def __init__(self):
        self.share = draw()

    def aggregate(self, updates, context):
        return updates.deltas.mean(dim=0) * self.share * draw()


class Attack(byzlab.Attack):
    def prepare(self, scene):
        self.share = draw()

    def alter_task(self, task):
        return replace(
            super().alter_task(task),
            extra_loss=lambda weights, batch: weights.square().sum() * draw() / 100,
            projection=lambda weights: weights * (1 - draw() / 100),
        )

    def poison_batch(self, inputs, labels, rng):
        return inputs * draw(), labels

    def craft(self, view):
        return view.own * self.share * draw()


class Picker(Selector):
    def select(self, available, count, probe, rng):
        return random.sample(list(np.random.permutation(available)), count)


def play(*overrides):
    parts = {"aggregator": "Rule", "attack": "Attack", "selection": "Picker"}
    own = [f"++{group}._target_={__name__}.{name}" for group, name in parts.items()]
    bare = ["aggregator=median", "attack=none", "num_byzantine=8", "per_round=12"]
    simulation = byzlab.build([*bare, *own, *overrides])
    for _ in range(2):
        simulation.step()
    return simulation.server.model.weights


def test_the_seed_alone_decides_on_any_engine_and_any_number_of_threads(set_threads):
    set_threads(1)
    first = play()
    draw()
    set_threads(4)
    assert torch.equal(play(), first)
    for engine in ("batched", "loop"):
        torch.testing.assert_close(play(f"engine={engine}"), first)
    assert not torch.allclose(play("seed=1"), first)


def test_a_run_leaves_the_callers_generators_where_they_were():
    def seeded():
        np.random.seed(1), random.seed(1), torch.manual_seed(1)

    seeded()
    expected = draw()
    seeded()
    play()
    assert draw() == expected


def test_so_does_the_first_use_which_imports_the_libraries():
    program = (
        "import random, byzlab; state = random.getstate(); byzlab.build([]).step(); "
        "assert random.getstate() == state"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
