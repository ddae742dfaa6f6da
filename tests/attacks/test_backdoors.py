"""Backdoors that are composed of a trigger, a way of training and a way of sending."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import byzlab
from attacks import Sees, Task
from attacks.backdoors.chameleon import contrastive_loss
from attacks.backdoors.three_d_fed import alpha_range, noise_masks, read_indicators
from byzlab.config.composition import Composer
from byzlab.data.digits import _MEAN, _STD
from byzlab.errors import InputError
from byzlab.report.grouping import differing
from byzlab.report.loading import gather

FEW = ["num_byzantine=4", "success.unpoisoned=false"]


class Stage:
    """A run on digits, after some clean rounds."""

    def __init__(self, *settings, clean_rounds=0):
        self.run = byzlab.build([*FEW, *settings, f"attack.start={clean_rounds + 1}"])
        self.server, self.members = self.run.server, self.run.adversary.byzantine
        self.attack = self.run.adversary.groups[0].attack
        self.scene, self.layout = self.attack.scene, self.run.workload.layout
        for _ in range(clean_rounds):
            self.server.run_round()

    def rows(self):
        return self.server.run_round().updates.deltas[self.members].clone()

    def task(self, client=None):
        client = self.members[0] if client is None else client
        instruction = self.run.workload.default_instruction
        return Task(client, self.server.round, self.server.model, instruction)

    def success(self, weights=None):
        tested = self.attack.success_set()
        weights = self.server.model.weights if weights is None else weights
        predicted = self.scene.model.predict(weights, tested.inputs).argmax(dim=1)
        return float((predicted == tested.labels).double().mean())

    def unstamped(self):
        test = self.scene.dataset.test
        return test.inputs[test.labels != 0]


def honest_rows(stage):
    return byzlab.build().server.run_round().updates.deltas[stage.members]


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("backdoor", []),
        ("dba", ["attack/trigger=distributed"]),
        ("semantic", ["attack/trigger=semantic", "attack.poison_share=0.3"]),
        ("neurotoxin", ["attack/training=masked"]),
        ("model_replacement", ["attack/sending=scaled"]),
    ],
)
def test_the_parts_make_the_older_attacks(name, parts):
    whole, composed = Stage(f"attack={name}"), Stage("attack=composed", *parts)
    for _ in range(2):
        assert torch.equal(composed.rows(), whole.rows())
    assert composed.attack.sees == whole.attack.sees


def test_a_sweep_changes_one_part_and_keeps_the_others():
    lines = ["attack=cerberus", "attack/training=plain,projected", "attack.training.radius=2"]
    nodes = [cell.config["attack"] for cell in Composer(lines, None).sweep()]
    assert [node["trigger"]["name"] for node in nodes] == ["tuned", "tuned"]
    found = [(node["training"]["name"], node["training"].get("radius")) for node in nodes]
    assert found == [("plain", None), ("projected", 2)]


@pytest.mark.parametrize("training", ["projected", "contrastive", "colluding"])
@pytest.mark.parametrize("sending", ["layerwise", "camouflaged"])
def test_parts_from_different_papers_resume_together(resumes, training, sending):
    parts = [f"attack/training={training}", f"attack/sending={sending}"]
    small = ["num_clients=30", "local.momentum=0.5", "local.keep_state=true", "rounds=3"]
    resumes("attack=cerberus", *parts, *FEW, *small, after=2)


def test_a_part_in_a_scenario():
    group = ["+attack@scenario.door=pgd", "+scenario.door.count=2"]
    part = "attack/sending@scenario.door.sending=scaled"
    simulation = byzlab.build(["scenario=custom", *group, part])
    assert simulation.step()["attack"] == {"door.boost": 10}
    assert simulation.adversary.groups[0].attack.sees == Sees.COLLUDERS


def test_training_on_the_side_is_the_honest_update_of_members_only():
    stage = Stage("attack=pgd")
    assert_close(stage.scene.train(list(map(stage.task, stage.members))), honest_rows(stage))
    with pytest.raises(InputError, match="its members only"):
        stage.scene.train([stage.task(min({*range(20)} - {*stage.members}))])


@pytest.mark.parametrize(("norm", "order"), [("l2", 2), ("linf", math.inf)])
def test_pgd_ends_on_the_ball_of_its_honest_update(norm, order):
    stage = Stage("attack=pgd", f"attack.training.norm={norm}", "attack.epochs=3")
    assert_close(stage.rows().norm(order, dim=1), honest_rows(stage).norm(order, dim=1))


def test_pgd_projects_each_step_and_not_just_the_last():
    projected = Stage("attack=pgd", "attack.training.radius=0.01").rows()
    free = Stage("attack=composed").rows()
    assert_close(projected.norm(dim=1), torch.full((4,), 0.01))
    assert torch.cosine_similarity(projected, free).max() < 0.99


def test_the_constraint_by_hand():
    for distance, expected in {"euclidean": 3 * 2**0.5, "cosine": 3 * (1 - 0)}.items():
        settings = ["attack.training.alpha=0.25", f"attack.training.distance={distance}"]
        stage = Stage("attack=constrain_and_scale", *settings)
        start, moved = torch.eye(2)
        task = replace(stage.task(), start=replace(stage.server.model, weights=start))
        assert float(stage.attack.alter_task(task).extra_loss(moved, None)) == pytest.approx(
            expected
        )


def test_the_constraint_has_a_gradient_that_shortens_the_update():
    held = Stage("attack=composed", "attack/training=anchored", "attack.epochs=3").rows()
    free = Stage("attack=composed", "attack.epochs=3").rows()
    assert (held.norm(dim=1) < 0.8 * free.norm(dim=1)).all()


def test_edge_case_trains_on_one_part_and_is_tested_on_the_other(outside_samples):
    settings = [
        f"attack.trigger.path={outside_samples}",
        "attack.target=3",
        "attack.poison_share=1",
    ]
    stage = Stage("attack=edge_case", *settings)
    with np.load(outside_samples) as arrays:
        train, test = (
            (torch.tensor(arrays[name][:, None]) / 255 - _MEAN) / _STD
            for name in ("x_train", "x_test")
        )
    assert_close(stage.attack.success_set().inputs, test)
    data, poison = stage.scene.data(stage.members[0]), stage.attack.alter_task(stage.task()).poison
    inputs, labels = poison(data.inputs, data.labels, np.random.default_rng(0))
    assert (inputs[:, None] - train).flatten(2).abs().amax(dim=2).amin(dim=1).max() < 1e-5
    assert set(labels.tolist()) == set(stage.attack.success_set().labels.tolist()) == {3}


@pytest.mark.parametrize(
    ("arrays", "reason"),
    [
        (None, "needs outside samples"),
        ({"x": np.zeros((2, 8, 8))}, "needs x_train and x_test"),
        (dict.fromkeys(["x_train", "x_test"], np.zeros((2, 9, 9))), r"shape \[9, 9\]"),
        (dict.fromkeys(["x_train", "x_test"], np.full((2, 8, 8), 255.0)), "from 0 to 1"),
    ],
)
def test_edge_case_refuses_samples_that_do_not_fit(tmp_path, arrays, reason):
    np.savez(file := tmp_path / "own.npz", **arrays or {})
    with pytest.raises(InputError, match=reason):
        Stage("attack=edge_case", f"attack.trigger.path={file if arrays else 'null'}")


def test_other_outside_samples_are_another_run(run, tmp_path):
    folders = set()
    for value in (0.2, 0.8):
        images = np.full((2, 8, 8), value)
        np.savez(file := tmp_path / "own.npz", x_train=images, x_test=images)
        folders.add(run("attack=edge_case", f"attack.trigger.path={file}", *FEW, "rounds=1").path)
    assert len(folders) == 2


@pytest.mark.parametrize("name", ["a3fl", "iba", "cerberus"])
def test_a_learned_trigger_lowers_a_clean_models_loss_on_the_target(name):
    stage = Stage(f"attack={name}", clean_rounds=10)
    weights = stage.server.model.weights
    before = stage.scene.model.loss(weights, stage.attack.success_set())
    stage.attack.alter_task(stage.task())
    assert stage.scene.model.loss(weights, stage.attack.success_set()) < before


def test_a3fl_takes_signed_steps_from_grey_inside_its_square():
    stage = Stage("attack=a3fl", "attack.trigger.steps=1", "attack.trigger.size=3")
    stage.attack.alter_task(stage.task())
    stamped = stage.attack.success_set().inputs.clone()
    assert_close(
        (stamped[..., :3, :3] * _STD + _MEAN - 0.5).abs().unique()[[0, -1]], torch.full((2,), 0.01)
    )
    stamped[..., :3, :3] = stage.unstamped()[..., :3, :3]
    assert torch.equal(stamped, stage.unstamped())


def test_a3fls_second_model_unlearns_the_trigger_and_steers_it():
    patches = []
    for weight in (0, 5):
        settings = [f"attack.trigger.unlearned_weight={weight}", "attack.trigger.size=4"]
        stage = Stage("attack=a3fl", *settings, clean_rounds=10)
        stage.attack.alter_task(stage.task())
        patches.append(stage.attack.parts["trigger"].state["pixels"])
    weights, data = stage.server.model.weights, stage.scene.data(*stage.members)
    unlearned = stage.attack.parts["trigger"].unlearn(weights, data, np.random.default_rng(0))
    assert stage.success(unlearned) < stage.success(weights) / 2
    assert not torch.equal(*patches)


def test_ibas_noise_depends_on_the_image_and_shrinks_to_its_floor():
    settings = [f"attack.trigger.{s}" for s in ("epsilon=0.3", "decay=0.5", "final_epsilon=0.1")]
    stage = Stage("attack=iba", "attack.trigger.steps=10", *settings)
    spread = float(stage.scene.data(*stage.members).inputs.std())
    for epsilon in (0.3, 0.15, 0.1):
        stage.rows()
        noise = stage.attack.success_set().inputs - stage.unstamped()
        assert 0.8 * epsilon < noise.abs().max() / spread <= epsilon + 1e-6
    assert not torch.allclose(noise[0], noise[1])


def test_cerberus_keeps_its_bars_near_dbas():
    stage = Stage("attack=cerberus", "attack.trigger.lr=100", "attack.trigger.radius=0.05")
    stage.rows()
    shift = (stage.attack.success_set().inputs - Stage("attack=dba").attack.success_set().inputs)[0]
    assert float((shift * _STD).square().sum() / 12) ** 0.5 == pytest.approx(0.05, rel=1e-3)


def test_cerberus_penalty_by_hand():
    stage = Stage("attack=cerberus", "attack.training.closeness=2", "attack.training.diversity=3")
    clean = stage.server.model.weights + honest_rows(stage)[0]
    # Its own earlier model doesn't count; the cosines with the others are 1, 1 and -1.
    models = zip(stage.members, [clean, clean, 5 * clean, -clean], strict=True)
    stage.attack.parts["training"].state["models"] = dict(models)
    penalty = stage.attack.alter_task(stage.task()).extra_loss(2 * clean, None)
    assert float(penalty) == pytest.approx(2 * float(clean.norm()) + 3, rel=1e-4)


def test_contrastive_loss_by_hand():
    features, labels = torch.tensor([[2.0, 0.0], [5.0, 0.0], [0.0, 1.0]]), torch.tensor([0, 0, 1])
    loss = contrastive_loss(features, labels, torch.tensor([2.0, 1.0, 1.0]), temperature=0.5)
    assert float(loss) == pytest.approx((2 + 1 + 0) * math.log(1 + math.exp(-2)) / 3)


def test_chameleon_shapes_the_features_and_then_freezes_them():
    stages = [Stage("attack=chameleon", f"attack.epochs={epochs}") for epochs in (1, 3)]
    start = stages[0].server.model.weights
    short, long = (stage.rows()[0] for stage in stages)
    head = 1010
    assert_close(short[:-head], long[:-head])
    assert not torch.allclose(short[-head:], long[-head:], atol=1e-3)

    def likeness(weights):
        encoder, test = stages[0].scene.model.module(weights)[:-1], stages[0].scene.dataset.test
        stamped, target = stages[0].attack.success_set().inputs, test.inputs[test.labels == 0]
        return torch.cosine_similarity(encoder(stamped), encoder(target).mean(dim=0)).mean()

    assert likeness(start + short) > likeness(start) + 0.1
    with pytest.raises(InputError, match="features before the last layer"):
        Stage("attack=chameleon", "model=logreg")


@pytest.mark.parametrize(
    ("settings", "of_bad", "of_clean"),
    [([], 1, 0), (["scale=0.25"], 0.25, 0.75), (["scale=3"], 3, 0), (["flip=true"], -1, 0)],
)
def test_layerwise_poisons_only_its_chosen_tensors(settings, of_bad, of_clean):
    stage = Stage("attack=layerwise", *(f"attack.sending.{s}" for s in [*settings, "against=null"]))
    rows, chosen = stage.rows(), stage.run.adversary.log["layers"]
    bad, clean = Stage("attack=composed").rows().mean(dim=0), honest_rows(stage).mean(dim=0)
    assert 0 < len(chosen) < 4
    for name, part in stage.layout.slices.items():
        expected = of_bad * bad + of_clean * clean if name in chosen else clean
        assert_close(rows[:, part], expected[part].expand(4, -1))


def test_layerwise_keeps_tau_of_the_success_unless_the_rule_would_reject_it():
    effort = {"attack.epochs": 5, "attack.sending.tau": 0.95}
    lines = ["attack=layerwise", *(f"{key}={value}" for key, value in effort.items())]
    free = Stage(*lines, "attack.sending.against=null", clean_rounds=10)
    plain = Stage("attack=composed", "attack.epochs=5", clean_rounds=10)
    start = free.server.model.weights
    assert free.success(start + free.rows()[0]) > 0.9 * plain.success(start + plain.rows().mean(0))
    assert len(free.run.adversary.log["layers"]) > 1
    for rule in ("krum", "multi_krum", "flame"):
        wild = Stage(*lines, f"attack.sending.against={rule}", clean_rounds=10)
        wild.rows()
        assert wild.run.adversary.log["layers"] == free.run.adversary.log["layers"][:1]
        assert wild.run.adversary.log["scale"] < 1


def test_3dfed_reads_its_indicators():
    shares = np.array([0.05, 0.049, 0.02, 0.0001])
    assert read_indicators(shares, np.zeros(2), n=20) == [
        "accepted",
        "accepted",
        "clipped",
        "rejected",
    ]
    assert read_indicators(np.array([0.05, -0.3]), np.zeros(2), n=20) is None
    assert read_indicators(shares, np.array([0, 0.01]), n=20) is None
    assert alpha_range(None, 3) == (0.1, 0.1)
    assert alpha_range([], 3) == (0, 1)
    assert alpha_range([0.5, 0.25], 3) == (0.25, 0.35)
    assert alpha_range([0.75, 0.5, 0.25], 3) == (0.25, 0.5)


def test_3dfeds_masks_cancel_and_grow_with_alpha():
    update = torch.randn(8, 30)
    weak, strong = (noise_masks(update, 2, a, np.random.default_rng(0)) for a in (0.1, 0.9))
    assert_close(strong.sum(dim=0), torch.zeros(8, 30))
    assert (update + strong).abs().sum() > 1.2 * (update + weak).abs().sum()


def test_3dfeds_rows_differ_only_in_masks_and_one_indicator_each():
    stage = Stage("attack=three_d_fed")
    rows = stage.rows()
    marked = stage.attack.parts["sending"].state["marks"]["places"]
    assert (rows[:, marked] != 0).tolist() == torch.eye(4).bool().tolist()
    rows[:, marked] = 0
    assert_close(rows[:2].mean(dim=0), rows[2:].mean(dim=0))
    first, first_bias, last, _ = stage.layout.unflatten(rows[0] - rows[1]).values()
    assert not (first.any() or first_bias.any() or last[0].any())
    assert int(last.any(dim=1).sum()) == 8


@pytest.mark.parametrize(
    ("rule", "fate", "decoys"), [("mean", "accepted", 0), ("oracle", "rejected", 1)]
)
def test_3dfed_learns_its_fate_from_the_next_model(rule, fate, decoys):
    stage = Stage("attack=three_d_fed", f"aggregator={rule}", "server.lr=0.5")
    stage.rows(), stage.rows()
    log = stage.run.adversary.log
    assert (log["fates"], log["decoys"]) == ([fate] * 4, decoys)


def test_a_table_takes_a_part_for_its_own_parameters(run):
    for lines in (["attack=pgd"], ["attack=pgd", "attack/training=masked"], ["attack=cerberus"]):
        folder = run(*lines, *FEW, "rounds=1").path.parent
    assert differing(gather(folder)) == ["attack", "attack.training"]
