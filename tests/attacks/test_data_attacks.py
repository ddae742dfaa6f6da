"""Label flips, backdoors and the unreliable client."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import byzlab
from attacks import Scene
from attacks.backdoor import Backdoor, Boxes
from attacks.unreliable import Unreliable
from byzlab.core.tasks import Instruction, Task
from byzlab.data.dataset import Dataset, Split
from byzlab.errors import InputError

WHITE = (1 - 0.305) / 0.376  # on digits


def poison(attack, inputs, labels, client=None, seed=0):
    client = attack.scene.members[0] if client is None else client
    task = attack.alter_task(Task(client, 1, None, Instruction(0.1, 32)))
    before = inputs.clone(), labels.clone()
    poisoned = task.poison(inputs, labels, np.random.default_rng(seed))
    assert torch.equal(inputs, before[0]) and torch.equal(labels, before[1])
    return poisoned


def lit(image):
    return {tuple(pixel) for pixel in image[0].nonzero().tolist()}


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["label_flip"], [9, 8, 7, 6, 5, 4, 3, 2, 1, 0]),
        (["targeted_flip"], [0, 7, 2, 3, 4, 5, 6, 7, 8, 9]),
        (["targeted_flip", "attack.sources=[1,2,3]"], [0, 7, 7, 7, 4, 5, 6, 7, 8, 9]),
        (["targeted_flip", "attack.sources=2", "attack.swap=true"], [0, 1, 7, 3, 4, 5, 6, 2, 8, 9]),
    ],
)
def test_flips(prepared, overrides, expected):
    _, labels = poison(prepared(*overrides), torch.zeros(10, 1, 8, 8), torch.arange(10))
    assert labels.tolist() == expected


def test_a_flip_succeeds_on_the_sources_given_the_target(play):
    flip = ["attack=targeted_flip", "attack.sources=[1,2]"]
    _, summary = play(*flip, "num_byzantine=12", "rounds=4")
    sources = np.array(summary["confusion"])[[1, 2]]
    assert summary["attack_success"] == sources[:, 7].sum() / sources.sum() > 0.5


def test_the_backdoor_stamps_and_relabels_the_same_samples(prepared):
    attack = prepared("backdoor", "attack.size=2", "attack.target=4", "attack.poison_share=0.25")
    inputs, labels = poison(attack, torch.zeros(2000, 1, 8, 8), torch.ones(2000).long())
    stamped = torch.zeros(1, 8, 8)
    stamped[0, 6:, 6:] = WHITE
    assert_close(inputs, stamped * (labels == 4).view(-1, 1, 1, 1))
    assert set(labels.tolist()) == {1, 4}
    assert float((labels == 4).float().mean()) == pytest.approx(0.25, abs=0.03)


def test_a_backdoor_succeeds_only_on_other_classes(prepared):
    attack = prepared("backdoor", "attack.row=1", "attack.column=2", "attack.target=4")
    test, wanted = attack.scene.dataset.test, attack.success_set()
    expected = test.inputs[test.labels != 4]
    expected[..., 1:4, 2:5] = WHITE
    assert_close(wanted.inputs, expected)
    assert set(wanted.labels.tolist()) == {4}


def scene_of(inputs, **normalisation):
    split = Split(inputs, torch.arange(len(inputs)) % 2)
    federation = SimpleNamespace(shards=[range(len(inputs))])
    return Scene(Dataset(split, split, 2, **normalisation), None, 1, [0], None, federation)


@pytest.mark.parametrize(("background", "ink"), [(0.0, 1.0), (0.6, 1.0), (1.0, 0.0)])
def test_a_trigger_shows_on_any_background_in_every_channel(background, ink):
    mean, std = torch.tensor([0.1, 0.5, 0.7]), torch.tensor([0.5, 0.25, 2.0])
    images = ((background - mean) / std).view(3, 1, 1).expand(4, 3, 5, 5)
    scene = scene_of(images, mean=mean.tolist(), std=std.tolist())
    stamped = Boxes(scene, [(0, 0, 1, 1)]).stamp(images)
    assert_close(stamped[0, :, 0, 0], (ink - mean) / std)


@pytest.mark.parametrize("attack", [Backdoor, Unreliable])
def test_attacks_on_pixels_refuse_other_inputs(attack):
    with pytest.raises(ValueError, match=r"images, not \[80\] inputs"):
        attack().prepare(scene_of(torch.zeros(4, 80, dtype=torch.long)))


@pytest.mark.parametrize("name", ["backdoor", "dba"])
@pytest.mark.slow
def test_a_backdoor_takes_on_mnist(play, mnist_dir, name):
    shared = ["dataset=mnist", f"data_dir={mnist_dir}", "num_clients=10", "num_byzantine=4"]
    shared += [f"attack={name}", "rounds=6", "eval_every=6", "local.steps=40", "model.hidden=[32]"]
    _, attacked = play(*shared)
    _, clean = play(*shared, "attack.poison_share=0")
    assert attacked["attack_success"] > 0.9 and clean["attack_success"] < 0.1
    assert attacked["accuracy"] > clean["accuracy"] - 0.03 > 0.8


@pytest.mark.parametrize(("attackers", "bars_each"), [(4, 1), (2, 2), (1, 4)])
def test_dba_shares_one_trigger_out(prepared, attackers, bars_each):
    attack = prepared("dba", "attack.poison_share=1", f"num_byzantine={attackers}")
    blank = torch.zeros(1, 1, 8, 8), torch.ones(1).long()
    parts = [lit(poison(attack, *blank, client)[0][0]) for client in attack.scene.members]
    whole = {(row, column) for row in (0, 3) for column in (0, 1, 2, 5, 6, 7)}
    assert [len(part) for part in parts] == [3 * bars_each] * attackers
    assert set().union(*parts) == whole
    assert lit(attack.success_set().inputs.amin(dim=0) > WHITE - 1e-4) == whole


def second_round(*overrides):
    simulation = byzlab.build(["num_clients=10", "num_byzantine=2", *overrides])
    server, start = simulation.server, simulation.server.model.weights
    server.run_round()
    first_step = server.model.weights - start
    return first_step, server.run_round().updates.take(np.array(simulation.adversary.byzantine))


def test_boosts_multiply_the_plain_backdoor():
    def deltas(*overrides):
        return second_round("attack.start=2", *overrides)[1].deltas

    assert_close(deltas("attack=model_replacement"), deltas("attack=backdoor") * 10 / 2)
    assert_close(
        deltas("attack=model_replacement", "attack.boost=3"), deltas("attack=backdoor") * 3
    )
    assert_close(deltas("attack=dba", "attack.scale=3"), deltas("attack=dba") * 3)


def test_model_replacement_trains_as_it_likes(prepared):
    attack = prepared("model_replacement", "attack.epochs=6", "attack.lr=0.05")
    task = attack.alter_task(Task(0, 1, None, Instruction(0.1, 32, steps=1)))
    assert task.instruction == Instruction(0.05, 32, epochs=6)
    assert task.poison is not None


def test_one_round_of_model_replacement_does_what_a_plain_backdoor_cannot(play):
    once = ["num_clients=10", "num_byzantine=1", "rounds=10", "eval_every=10", "attack.start=10"]
    replaced = ["attack=model_replacement", "attack.epochs=6"]
    assert play(*once, *replaced)[1]["attack_success"] > 0.9
    assert play(*once, *replaced, "attack.boost=1")[1]["attack_success"] < 0.5


def test_neurotoxin_avoids_what_moved_most_while_it_was_off():
    step, updates = second_round("attack=neurotoxin", "attack.start=2", "attack.masked_share=0.1")
    order = step.abs().argsort(descending=True)
    busiest, next_busiest = order[: len(step) // 10 - 1], order[len(step) // 10 + 1 :][:50]
    assert not updates.deltas[:, busiest].any()
    assert updates.deltas[:, next_busiest].all()


def test_the_semantic_backdoor_uses_unaltered_bright_sevens(prepared):
    attack = prepared("semantic", "attack.poison_share=1")
    train, test = attack.scene.dataset.train, attack.scene.dataset.test
    sevens = train.inputs[train.labels == 7]
    dimmest = sevens.mean(dim=(1, 2, 3)).quantile(0.8) - 1e-6
    inputs, labels = poison(attack, torch.zeros(50, 1, 8, 8), torch.ones(50).long())
    assert not labels.any()
    assert all((sevens == image).flatten(1).all(dim=1).any() for image in inputs)
    assert inputs.mean(dim=(1, 2, 3)).min() >= dimmest
    has_feature = (test.labels == 7) & (test.inputs.mean(dim=(1, 2, 3)) >= dimmest)
    assert torch.equal(attack.success_set().inputs, test.inputs[has_feature])


def test_the_semantic_backdoor_takes_listed_samples(prepared):
    listed = ["attack.train_samples=[5]", "attack.test_samples=[0,1,2,3]"]
    attack = prepared("semantic", "attack.poison_share=1", *listed)
    train, test = attack.scene.dataset.train, attack.scene.dataset.test
    inputs, _ = poison(attack, torch.zeros(1, 1, 8, 8), torch.ones(1).long())
    assert torch.equal(inputs[0], train.inputs[5])
    assert torch.equal(attack.success_set().inputs, test.inputs[:4][test.labels[:4] != 0])


def test_the_unreliable_client_blurs_half_of_its_batches(prepared):
    attack = prepared("unreliable", "attack.kernel=3", "attack.sigma=1")
    dot, label = torch.zeros(1, 1, 8, 8), torch.ones(1).long()
    dot[..., 4, 4] = 1
    batches = [poison(attack, dot, label, seed=seed)[0] for seed in range(200)]
    blurred = [batch for batch in batches if not torch.equal(batch, dot)]
    assert 80 <= len(blurred) <= 120
    bell, expected = torch.tensor([-0.5, 0.0, -0.5]).exp(), torch.zeros_like(dot)
    expected[..., 3:6, 3:6] = bell.outer(bell) / bell.sum() ** 2
    assert_close(blurred[0], expected)


def test_the_unreliable_client_trains_less_and_is_no_attacker():
    overrides = ["attack=unreliable", "num_byzantine=1", "num_clients=2", "local.steps=10"]
    simulation = byzlab.build([*overrides, "aggregator=oracle"])
    assert sorted(simulation.server.run_round().updates.samples) == [3 * 32, 10 * 32]
    row = simulation.step()
    assert row["attackers"] == row["excluded"] == simulation.adversary.byzantine == []


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("targeted_flip attack.target=10", "target has the label 10, but the classes are 0 to 9"),
        ("targeted_flip attack.sources=[1,12]", "sources has the label 12"),
        ("targeted_flip attack.sources=[7]", "not the target"),
        ("targeted_flip attack.sources=[]", "one class or more"),
        ("targeted_flip attack.sources=[1,2] attack.swap=true", "a single source"),
        ("backdoor attack.target=10", "target has the label 10"),
        ("backdoor attack.size=9", "9x9 trigger .* does not fit 8x8"),
        ("neurotoxin attack.row=6", "at row 6, column 5 does not fit"),
        ("neurotoxin attack.poison_share=2", "attack.poison_share should be less"),
        ("dba attack.width=4", "does not fit"),
        ("semantic attack.source=0", "must differ"),
        ("semantic attack.train_samples=[1]", "set together"),
        ("semantic attack.train_samples=[1] attack.test_samples=[360]", "from 0 to 359"),
        ("semantic attack.train_samples=[1] attack.test_samples=[0]", "no test sample"),
        ("semantic attack.train_samples=[1] attack.test_samples=[1] attack.source=3", "ignored"),
        ("unreliable attack.kernel=4", "must be odd"),
        ("unreliable attack.kernel=17", "too large for 8x8"),
        ("unreliable +attack.size_factor=2", "cannot lie"),
    ],
)
def test_bad_parameters(prepared, overrides, message):
    with pytest.raises(InputError, match=message):
        prepared(*overrides.split())
