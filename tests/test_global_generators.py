"""One seed gives one result, wherever a user's code draws from a global generator."""

import random
import subprocess
import sys
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import torch

import byzlab
from byzlab.core.randomness import Keys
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


def draw_after(interlude, normals=0):
    np.random.seed(1), random.seed(1), torch.manual_seed(1)
    np.random.randn(normals)
    interlude()
    return draw()


@pytest.mark.parametrize("normals", [0, 1])  # NumPy makes them in pairs, and keeps the second.
def test_a_run_leaves_the_callers_generators_where_they_were(normals):
    assert draw_after(play, normals) == draw_after(lambda: None, normals)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_so_do_keyed_scopes_that_end_in_any_order_as_on_several_threads(order):
    def overlap():
        scopes = [Keys(seed).global_generators(torch.device("cpu"), "test") for seed in range(3)]
        for scope in scopes:
            scope.__enter__()
        for position in order:
            draw()
            scopes[position].__exit__(None, None, None)

    expected = draw_after(lambda: None)
    assert draw_after(overlap) == expected
    assert draw_after(overlap) == expected, "the first time left a generator in the wrong place"


@pytest.mark.slow
def test_so_does_the_first_use_which_imports_the_libraries():
    program = (
        "import random, byzlab; state = random.getstate(); byzlab.build([]).step(); "
        "assert random.getstate() == state"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
