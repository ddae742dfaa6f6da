"""Groups that train apart, their vote, and its certificate."""

from itertools import combinations, product

import numpy as np
import pytest
import torch

import aggregators
import byzlab
from byzlab import Aggregator, InputError
from byzlab.core.randomness import Keys
from byzlab.runs.groups import deal

SMALL = ["aggregator=flcert", "model=logreg", "num_clients=12", "local.steps=2", "rounds=3"]
THREE = [*SMALL, "aggregator.groups=3", "num_byzantine=1"]


def finish(simulation):
    rows = []
    while not simulation.done:
        rows.append(simulation.step())
    return rows, simulation.summarise(rows)


@pytest.mark.slow
def test_no_set_of_attackers_beats_the_certificate_and_some_attack_meets_it():
    """Every set of one or two clients makes its groups' models answer each class in turn."""
    simulation = byzlab.build([*SMALL, "num_clients=5", "aggregator.groups=5", "local.steps=8"])
    server, test = simulation.server, simulation.workload.data.dataset.test
    simulation.step()
    before, function = server.state_dict(), simulation.workload.function()
    simulation.step()
    certified = simulation.summarise([])["certified_by_attackers"]

    def right_under(attackers, answer):
        server.load_state_dict(before)
        server.select_clients()
        server.train_model()
        for updates in (group.updates[0] for group in server.groups):
            updates.deltas[np.isin(updates.ids, attackers), answer - 10] = 1e4  # its bias
        server.update_model()
        return function.outputs(server.model, test.inputs).argmax(dim=1) == test.labels

    for count in range(3):
        attacks = product(combinations(range(5), count), range(10 if count else 1))
        always_right = torch.stack([right_under(*attack) for attack in attacks]).all(dim=0)
        assert int(always_right.sum()) / len(test) == certified[count]
    assert certified[0] > certified[1] > certified[2] > certified[3] == 0


@pytest.mark.parametrize(
    "setting",
    [
        "attack=nonfinite aggregator.base=trimmed_mean",
        "attack=inflate_size per_round=6 selection=data_size instructions=by_size",
        "attack=sign_flip attack.loss_factor=1e3 per_round=9 selection=afl schedule=asynchronous",
        "attack=sign_flip pre=nnm server=fedadam algorithm=scaffold",
        "attack=sign_flip aggregator.base=centered_clipping model=mlp model.batch_norm=true",
        "attack=sign_flip collection=secret_shared",
        "attack=sign_flip aggregator.base=lockdown",
        "attack=search attack.rehearsals=8 aggregator.base=foolsgold",
        "attack=planner attack.rehearsals=8 attack.horizon=2 aggregator.base=fltrust",
    ],
)
def test_an_attacker_changes_its_own_groups_model_and_no_bit_of_another(setting):
    given = setting.split()
    attacked = byzlab.build([*THREE, *given])
    clean = byzlab.build([*THREE, *(line for line in given if not line.startswith("attack"))])
    finish(attacked), finish(clean)
    (attacker,) = attacked.adversary.byzantine
    for ours, theirs in zip(attacked.server.groups, clean.server.groups, strict=True):
        assert (ours.model.sha256() != theirs.model.sha256()) == (attacker in ours.participants)


def test_a_group_takes_its_root_set_from_its_own_clients():
    dealt = byzlab.build(THREE).workload.data
    simulation = byzlab.build([*THREE, "aggregator.base={name:zeno,root_size:30}"])
    for group in simulation.server.groups:
        own = np.concatenate([dealt.shards[client] for client in group.participants])
        left = np.concatenate([simulation.workload.data.shards[c] for c in group.participants])
        given_up = dealt.dataset.train.inputs[np.setdiff1d(own, left)]
        assert len(given_up) == 30
        torch.testing.assert_close(group._root.data.inputs.sum(dim=0), given_up.sum(dim=0))


def test_the_vote_is_what_is_scored_and_stored(run):
    result = run(*THREE, "attack=backdoor", "log.client_tests=true", "log.norms=true")
    test = byzlab.build(THREE).workload.data.dataset.test
    with np.load(result.path / "model.npz") as saved:
        layers = [[saved[f"members.{g}.1.{name}"] for name in ("weight", "bias")] for g in range(3)]
    answers = [(test.inputs.flatten(1).numpy() @ w.T + b).argmax(axis=1) for w, b in layers]
    winners = [np.bincount(ballot).argmax() for ballot in np.transpose(answers)]
    accuracy, summary = np.mean(winners == test.labels.numpy()), result.summary
    assert summary["accuracy"] == summary["certified_by_attackers"][0] == accuracy
    assert summary["client_accuracy"]["mean"] == pytest.approx(accuracy)
    assert summary["certified_accuracy"] == summary["certified_by_attackers"][1] < accuracy


def test_one_group_is_its_base_rule():
    plain = byzlab.build([*THREE[1:-2], "aggregator=median", "num_byzantine=1", "attack=alie"])
    single = byzlab.build([*THREE, "aggregator.groups=1", "aggregator.base=median", "attack=alie"])
    assert finish(single)[1]["accuracy"] == finish(plain)[1]["accuracy"]
    assert torch.equal(single.server.model.weights[0], plain.server.model.weights)


def test_a_ruined_group_ends_nothing_and_a_ruined_ensemble_certifies_nothing():
    ruin = [*THREE, "attack=sign_flip", "attack.scale=1e38", "server.lr=1e3"]
    simulation = byzlab.build(ruin)
    rows, summary = finish(simulation)
    assert [group.model.is_finite() for group in simulation.server.groups].count(False) == 1
    assert (summary["status"], summary["rounds"], len(rows[-1]["selected"])) == ("finished", 3, 8)
    _, summary = finish(byzlab.build([*ruin, "num_byzantine=11"]))
    assert summary["status"] == "diverged" and not any(summary["certified_by_attackers"])


def test_an_attack_follows_each_groups_model_by_itself():
    simulation = byzlab.build([*THREE, "num_byzantine=12", "attack=neurotoxin"])
    simulation.step()
    after_one = simulation.server.model.weights
    simulation.step()
    remembered = simulation.state_dict()["server"]["memories"]["states"]
    assert torch.equal(torch.stack([state["weights"] for (state,) in remembered]), after_one)


def test_the_search_makes_its_groups_agree_on_the_class_that_wins_ties():
    simulation = byzlab.build([*SMALL, "num_byzantine=3", "attack=search", "rounds=2"])
    finish(simulation)
    attackers, test = set(simulation.adversary.byzantine), simulation.workload.data.dataset.test
    taken = [group for group in simulation.server.groups if attackers & set(group.participants)]
    assert len(taken) > 1
    for group in taken:
        outputs = simulation.workload.function().outputs(group.model, test.inputs[test.labels > 0])
        assert (outputs.argmax(dim=1) == 0).float().mean() > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("attack", ["planner", "search", "poisonedfl", "a3fl"])
def test_it_resumes_and_forks(attack, resumes):
    more = "aggregator.base=centered_clipping", "per_round=9", "server=fedadam", "num_byzantine=2"
    resumes(*THREE, *more, f"attack={attack}", after=2)


def test_a_finished_run_continues_to_the_certificate_of_a_longer_one(run):
    longer = byzlab.resume(run(*THREE).path, ["rounds=5"]).summary
    _, unbroken = finish(byzlab.build([*THREE, "rounds=5"]))
    for field in ("model_sha256", "certified_by_attackers"):
        assert longer[field] == unbroken[field]


def test_groups_are_even_and_a_newcomer_moves_nobody():
    groups = deal(23, 5, Keys(0))
    assert sorted(np.bincount(groups)) == [4, 4, 5, 5, 5]
    assert deal(40, 5, Keys(0))[:23].tolist() == groups.tolist() != deal(23, 5, Keys(1)).tolist()


@pytest.mark.parametrize(
    ("overrides", "groups"),
    [
        ([], 6),
        (["per_round=8"], 4),
        (["aggregator.base=median", "f=2"], 4),  # With f = 1 each, they need three clients.
        (["attack=mpaf", "num_fake=4"], 6),
    ],
)
def test_by_default_there_are_as_many_groups_as_the_base_allows(overrides, groups):
    assert len(byzlab.build([*SMALL, *overrides]).server.groups) == groups


def test_a_stored_model_leaves_a_certificate_only_if_no_client_shaped_it(run, tmp_path):
    stored = run("model=logreg", "rounds=1").path
    summary = run(*THREE, f"start_from.path={stored}").summary
    assert "start_from" in summary["certificate_void"][0] and "certified_accuracy" not in summary
    with pytest.raises(InputError, match="public is untrue"):
        run(*THREE, f"start_from.path={stored}", "start_from.public=true")
    torch.save({"1.weight": torch.zeros(10, 64), "1.bias": torch.zeros(10)}, tmp_path / "blank.pt")
    public = f"start_from.path={tmp_path / 'blank.pt'}", "start_from.public=true"
    assert "certified_accuracy" in run(*THREE, *public).summary


def test_statistics_of_all_the_clients_data_leave_no_certificate(run, caplog):
    summary = run(*THREE, "dataset=breast_cancer").summary
    assert summary["accuracy"] > 0.7 and not any(name.startswith("certified") for name in summary)
    assert "no certificate, since every client's samples decide the features' means" in caplog.text


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ("evaluation.validation=0.1 early_stop.patience=2", "end the other groups' training"),
        ("evaluation.unseen=0.2", "depending on who attacks"),
        ("finetune.steps=1", "no one model"),
        ("algorithm=dp_sgd", "privacy account"),
        ("transport=grpc", "transport=in_process"),
        ("baseline=local", "baseline=local has no use"),
        ("aggregator.groups=13", "exceeds the 12 clients"),
        ("aggregator.base=krum", "n = 4 and f = 1. Lower aggregator.groups"),
        ("aggregator.base=crfl", "a vote of its own"),
        ("aggregator.base=flcert", "make it the outer rule"),
        ("aggregator.base={name:fltrust,root_size:500}", "spare samples of its group"),
    ],
)
def test_what_would_void_the_certificate_or_cannot_work_is_refused(overrides, reason):
    with pytest.raises(InputError, match=reason):
        byzlab.build([*THREE, *overrides.split()])


def test_it_has_no_step_for_a_bare_matrix():
    with pytest.raises(InputError, match="a model for each group"):
        aggregators.create("flcert")(torch.ones(4, 3))


class SharedMomentum(Aggregator):
    last = 0.0

    def aggregate(self, updates, context):
        SharedMomentum.last = SharedMomentum.last / 2 + updates.deltas.mean(dim=0)
        return SharedMomentum.last


class AsksEveryone(Aggregator):
    asks_clients = True

    def aggregate(self, updates, context):
        context.validate(context.weights, range(12), 1)
        return updates.deltas.mean(dim=0)


class OwnMomentum(Aggregator):
    last = 0.0

    def aggregate(self, updates, context):
        self.last = self.last / 2 + updates.deltas.mean(dim=0)
        return self.last


@pytest.mark.parametrize(
    ("rule", "reason"),
    [("SharedMomentum", "SharedMomentum.last has changed"), ("AsksEveryone", "to client .* of an")],
)
def test_a_users_rule_cannot_carry_anything_between_groups(rule, reason, monkeypatch):
    monkeypatch.setattr(SharedMomentum, "last", 0.0)
    with pytest.raises(InputError, match=reason):
        byzlab.build([*THREE, f"aggregator.base={{_target_:{__name__}.{rule}}}"]).step()


def test_a_users_rule_keeps_its_attributes_for_each_group(resumes):
    resumes(*THREE, f"aggregator.base={{_target_:{__name__}.OwnMomentum}}", after=1)
