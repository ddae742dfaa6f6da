import sys

import numpy as np
import pytest
import torch

import byzlab
from byzlab import InputError
from byzlab.core.archive import read_archive, write_archive
from byzlab.report.tables import table

SMALL = "model=logreg", "num_clients=5", "local.steps=3"
BACKDOOR = "attack=backdoor", "num_byzantine=2", "attack.target=3"
MY_MODEL = "model=custom model._target_=my_repairs."


def weights(simulation):
    return simulation.server.model.weights


@pytest.mark.slow
def test_the_scores_and_the_saved_model_are_the_repaired_ones(run, mine, build):
    plain = run(*SMALL, *BACKDOOR, "rounds=2").summary
    result = run(*SMALL, *BACKDOOR, "rounds=2", "repair=silence", config_dir=mine)
    summary, labels = result.summary, build().workload.data.dataset.test.labels
    assert summary["accuracy"] == int((labels == 3).sum()) / len(labels)
    assert summary["attack_success"] == summary["unpoisoned_success"] == 1
    for name in ("accuracy", "loss", "attack_success", "unpoisoned_success"):
        assert summary[f"unrepaired_{name}"] == plain[name]
    with np.load(result.path / "model.npz") as saved:
        assert not saved["1.weight"].any()
    text = table(result.path.parent).to_markdown()
    assert "| none |" in text and "| silence |" in text


def test_it_repairs_every_so_many_rounds_and_once_at_the_end(play, build):
    by_hand = build().server
    for number in range(1, 6):
        by_hand.run_round()
        if number in (2, 4, 5):
            by_hand.model = type(by_hand.model)(by_hand.model.weights / 2, {})
        if number >= 4:
            repaired, rows, _ = play("repair=halve", "repair.every=2", f"rounds={number}")
            assert weights(repaired).equal(by_hand.model.weights)
    assert [row["round"] for row in rows if "unrepaired_accuracy" in row] == [2, 4, 5]


def test_the_never_poisoned_run_gets_the_same_repairs(play):
    given = "repair=restless", "repair.every=2", "rounds=3"
    attacked, *_ = play(*given, *BACKDOOR)
    twin = attacked.measures["AttackSuccess"].unpoisoned.model_at(4, is_closed=True)
    assert twin.weights.equal(weights(play(*given)[0]))


def test_a_run_that_stops_early_is_repaired(play):
    stopping = "evaluation.validation=0.2", "early_stop.patience=1", "early_stop.delta=1"
    *_, summary = play("repair=silence", "rounds=9", *stopping)
    assert summary["rounds"] == 2
    assert max(summary["accuracy"], summary["validation_accuracy"]) < 0.15
    assert summary["unrepaired_accuracy"] > 0.2


def test_a_diverged_model_is_not_repaired_into_a_sound_one(play):
    *_, summary = play("repair=silence", "rounds=1", "local.lr=1e38")
    assert summary["status"] == "diverged"


def test_a_repair_that_diverges_is_named_and_the_scores_before_it_are_kept(play):
    *_, summary = play("repair=fine_tune", "repair.lr=1e30")
    assert summary["status"] == "diverged" and summary["repair_diverged"]
    assert summary["unrepaired_accuracy"] > 0.2
    assert "repair_diverged" not in play("repair=fine_tune", "local.lr=1e38")[2]


def test_a_new_model_owes_nothing_to_a_stored_one_whatever_its_layers(play, tmp_path):
    torch.save({"weight": torch.ones(64, 10)}, tmp_path / "stored.pt")
    given = f"{MY_MODEL}Bare repair=fresh start_from.path={tmp_path / 'stored.pt'}"
    assert not weights(play(*given.split())[0]).any()


def test_a_torchscript_model_can_be_repaired(play):
    assert play(*f"{MY_MODEL}scripted repair=halve".split())[2]["status"] == "finished"


def test_it_survives_a_checkpoint_and_a_fork(resumes, mine):
    given = "repair=restless", "repair.every=2", "rounds=5"
    resumes(*SMALL, *BACKDOOR, *given, after=2, config_dir=mine)


def test_a_checkpoint_after_the_last_round_is_not_repaired_twice(play, build, tmp_path):
    finished, *_ = play("repair=halve", *BACKDOOR)
    with (tmp_path / "state.npz").open("wb") as file:
        write_archive(file, finished.state_dict())
    resumed = build("repair=halve", *BACKDOOR)
    resumed.load_state_dict(read_archive(tmp_path / "state.npz"))
    assert weights(resumed).equal(weights(finished))
    assert resumed.evaluate() == finished.evaluate()


def test_the_last_repair_is_undone_if_more_rounds_follow(play):
    fork = play("repair=halve")[0].fork()
    fork.step()
    assert weights(fork).equal(weights(play("repair=halve", "rounds=3")[0]))


@pytest.mark.slow
@pytest.mark.parametrize("every", ["null", "2"])
def test_a_continued_run_is_the_unbroken_one(run, mine, tmp_path, every):
    given = *SMALL, *BACKDOOR, "repair=halve", f"repair.every={every}"
    longer = byzlab.resume(run(*given, "rounds=2", config_dir=mine).path, ["rounds=3"])
    unbroken = run(*given, "rounds=3", f"results_dir={tmp_path / 'apart'}", config_dir=mine)
    for name in ("model_sha256", "rounds_sha256"):
        assert longer.summary[name] == unbroken.summary[name]


@pytest.mark.slow
def test_no_repair_leaks_into_a_continued_run_that_depends_on_its_length(run, mine):
    shorter = (
        run(*SMALL, "instructions=cosine", "rounds=2", f"repair={name}", config_dir=mine)
        for name in ("none", "silence")
    )
    plain, repaired = (byzlab.resume(result.path, ["rounds=4"]) for result in shorter)
    assert repaired.summary["length_changed"]
    assert repaired.summary["unrepaired_loss"] == plain.summary["loss"]


@pytest.mark.parametrize(("of_rule", "of_repair"), [(30, 30), (30, 50), (50, 30)])
def test_the_root_set_is_shared_with_the_rule_and_taken_from_clients(build, of_rule, of_repair):
    rule = "aggregator=fltrust", f"aggregator.root_size={of_rule}"
    simulation = build(*rule, "repair=spy", f"+repair.root_size={of_repair}")
    seen, data = simulation.server.plan.repair.repair.state["root"], simulation.workload.data
    rules, shared = simulation.server._root.data.inputs, min(of_rule, of_repair)
    assert rules.equal(build(*rule).server._root.data.inputs)
    assert len(seen) == of_repair and seen[:shared].equal(rules[:shared])
    taken = np.setdiff1d(np.arange(len(data.dataset.train)), np.concatenate(data.shards))
    assert len(taken) == max(of_rule, of_repair)
    assert (seen[:, None] == data.dataset.train.inputs[taken]).flatten(2).all(2).any(1).all()


def test_a_root_set_that_lacks_classes_draws_a_warning(build, caplog):
    build("repair=spy", "+repair.root_size=1")
    assert "1 of the 10 classes" in caplog.text


@pytest.mark.slow
def test_only_a_repair_with_a_root_set_voids_epsilon(play):
    pytest.importorskip("opacus")
    private = "aggregator=dp_fedavg", "rounds=1"
    assert play(*private, "repair=halve")[2]["epsilon"] == play(*private)[2]["epsilon"] > 0
    summary = play(*private, "repair=spy")[2]
    assert summary["epsilon"] is None and "repair's root set" in summary["privacy_void"][0]


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("repair=halve repair.every=0", "repair.every should be greater"),
        ("+repair.every=2", "repair needs a _target_"),
        ("repair=halve baseline=local", "a repair has no use"),
        ("repair=empty", "must define repair"),
        ("repair=halve repair._target_=collections.Counter", "must subclass byzlab.Repair"),
        ("repair=spy +repair.root_size=9999", "spare samples"),
        ("repair=spy +repair.root_size=-1", "whole number"),
        ("repair=rootless", "if it sets root_size"),
        ("repair=narrow", "keep the architecture"),
        ("repair=swap", "it changed 0"),
        ("repair=hook", "left a hook on it"),
        (f"repair=project {MY_MODEL}normed", "can't set 1.weight"),
        (f"repair=distil {MY_MODEL}normed", "can't set 1.weight"),
        (f"repair=distil {MY_MODEL}scripted", "finds none"),
        (f"aggregator=flare {MY_MODEL}scripted", "TorchScript hides"),
    ],
)
def test_what_is_refused(play, overrides, cause):
    with pytest.raises(InputError, match=cause):
        play(*overrides.split())


def test_a_change_to_a_frozen_layer_is_refused_since_it_would_be_lost(play, mine):
    (mine / "my_frozen.py").write_text(
        "from torch import nn\n"
        "def net():\n"
        "    first = nn.Linear(64, 8).requires_grad_(False)\n"
        "    return nn.Sequential(nn.Flatten(), first, nn.Linear(8, 10))\n"
    )
    with pytest.raises(InputError, match=r"changed 1\.weight, which is frozen"):
        play("model=custom", "model._target_=my_frozen.net", "repair=halve")
    del sys.modules["my_frozen"]


def test_an_attack_rehearses_on_its_own_samples_and_leaves_the_real_repair_alone(build):
    simulation = build("attack=repair_aware", "num_byzantine=2", "repair=restless")
    scene, real = simulation.adversary.groups[0].attack.scene, simulation.server.plan.repair
    first, again = (scene.repaired(weights(simulation), np.random.default_rng(0)) for _ in range(2))
    assert first.weights.equal(again.weights) and not first.weights.equal(weights(simulation))
    assert (real.repair.calls, real.repair.everywhere, real.repair.state) == (0, 0, {})
    real._root.inputs.fill_(torch.nan)
    assert scene.repaired(weights(simulation), np.random.default_rng(0)).is_finite()


def test_only_an_attack_that_knows_the_defence_may_rehearse(build):
    simulation = build(*BACKDOOR, "repair=halve")
    with pytest.raises(InputError, match=r"Sees\.DEFENCE"):
        simulation.adversary.groups[0].attack.scene.repaired(weights(simulation), None)
