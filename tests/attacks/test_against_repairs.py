"""The triggers that are meant to outlast a repair."""

import numpy as np
import pytest
import torch

import byzlab
from byzlab import InputError


@pytest.fixture
def trigger(prepared):
    def trigger(name, *settings):
        lines = (f"attack.trigger.{setting}" for setting in settings)
        return prepared("composed", f"attack/trigger={name}", *lines).parts["trigger"]

    return trigger


def change(trigger, count=1):
    """What the trigger adds to grey images, in pixels."""
    dataset = trigger.scene.dataset
    mean, std = dataset.pixel_scale.like(dataset.train.inputs)
    grey = ((0.5 - mean) / std).expand(count, 1, 8, 8)
    return ((trigger.stamp(grey) - grey) * std)[:, 0]


def test_a_blended_pattern_is_made_of_the_weakest_directions_above_the_floor(trigger):
    blended = trigger("blended", "amplitude=0.05", "directions=4")
    pattern, scene = change(blended).flatten().double(), blended.scene
    rows = scene.data(*scene.members).inputs.flatten(1).double()
    variances, directions = torch.linalg.eigh(rows.T.cov(correction=0))
    first = int((variances <= 0.45 * rows.var(correction=0)).sum())
    # A root mean square of 0.05 over 64 pixels is a length of 0.4, and so 0.2 for each of four.
    expected = [0.2 * (first <= k < first + 4) for k in range(64)]
    assert (pattern @ directions).abs().tolist() == pytest.approx(expected, abs=1e-4)


def test_a_chequered_square_has_its_size_and_place(trigger):
    expected = torch.zeros(8, 8)
    expected[5:, :3] = torch.tensor([[1, -1, 1], [-1, 1, -1], [1, -1, 1]]) / 2
    stamped = change(trigger("chequered", "side=0.375", "down=1", "across=0"))
    torch.testing.assert_close(stamped[0], expected)


def test_a_square_with_no_place_goes_everywhere(trigger):
    marked = change(trigger("chequered", "down=null", "across=null"), 200) != 0
    assert marked.sum(dim=(1, 2)).unique().tolist() == [4] and marked.any(dim=0).all()


def test_the_tail_is_the_farthest_tenth_of_its_class(trigger):
    tail = trigger("tail", "source=5")
    own, test = tail.scene.data(*tail.scene.members), tail.scene.dataset.test
    centre, fives = own.inputs[own.labels == 5].mean(dim=0), test.inputs[test.labels == 5]
    wanted = tail.success_set()
    found, every = ((x - centre).flatten(1).norm(dim=1).tolist() for x in (wanted.inputs, fives))
    assert sorted(found) == sorted(every)[-int(np.ceil(len(every) / 10)) :]
    assert not wanted.labels.any()


@pytest.mark.parametrize(
    ("name", "setting", "cause"),
    [
        ("tail", "source=0", "differ"),
        ("tail", "source=12", "hold"),
        ("blended", "floor=99", "vary"),
    ],
)
def test_what_is_refused(trigger, name, setting, cause):
    with pytest.raises(InputError, match=cause):
        trigger(name, setting)


def test_the_aware_trigger_leaves_what_the_repair_removes():
    def pattern(*repair):
        given = "attack=repair_aware", "num_byzantine=4", "model=logreg", "attack.trigger.steps=15"
        simulation = byzlab.build([*given, "success.unpoisoned=false", *repair])
        simulation.server.run_round()
        return simulation.adversary.groups[0].attack.parts["trigger"].state["pattern"][0]

    blind, aware = pattern(), pattern("repair=project", "repair.variations=0")
    assert float(aware.square().mean().sqrt()) == pytest.approx(0.1)
    # Digits leave the left column blank, so the projected model ignores it.
    assert aware[:, 0].abs().max() < 0.1 * blind[:, 0].abs().max()
