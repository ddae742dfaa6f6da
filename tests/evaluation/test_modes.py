from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

import byzlab

SMALL = ["model=logreg", "num_clients=5", "partition=dirichlet"]
VALIDATED = "evaluation.validation=0.2"


def finish(*overrides):
    simulation, rows = byzlab.build([*SMALL, *overrides]), []
    while not simulation.done:
        rows.append(simulation.step())
    return simulation, rows, simulation.summarise(rows)


def accuracy(model, split, samples):
    part = split.take(samples)
    return float((model(part.inputs).argmax(dim=1) == part.labels).double().mean())


def test_validation_comes_out_of_each_clients_training_data():
    whole, (simulation, rows, _) = byzlab.build(SMALL).workload.data, finish(VALIDATED, "rounds=1")
    data, held = simulation.workload.data, []
    for before, after in zip(whole.shards, data.shards, strict=True):
        held.append(np.setdiff1d(before, after))
        assert len(held[-1]) == len(before) - len(after) == round(0.2 * len(before))
    assert all(map(np.array_equal, whole.test_shards, data.test_shards))
    expected = accuracy(simulation.model(), data.dataset.train, np.concatenate(held))
    assert rows[0]["validation_accuracy"] == pytest.approx(expected)


@pytest.mark.parametrize(("metric", "pick"), [("accuracy", max), ("loss", min)])
def test_the_best_round_is_chosen_on_validation(metric, pick):
    noisy = ["local.lr=8", "per_round=2", "rounds=12", f"evaluation.metric={metric}"]
    _, rows, summary = finish(VALIDATED, *noisy)
    best = pick(rows, key=lambda row: row[f"validation_{metric}"])
    assert (summary["best_round"], summary["best_accuracy"]) == (best["round"], best["accuracy"])
    assert len({row["accuracy"] for row in rows}) > 6


def test_no_decision_depends_on_test_labels():
    def decisions(scrambled):
        simulation = byzlab.build([*SMALL, VALIDATED, "local.lr=8", "early_stop.patience=2"])
        data = simulation.workload.data
        if scrambled:
            test = replace(data.dataset.test, labels=data.dataset.test.labels.flip(0))
            data.dataset = replace(data.dataset, test=test)
        while not simulation.done:
            simulation.step()
        summary = simulation.summarise([])
        return summary["best_round"], summary["rounds"], summary["best_accuracy"] > 0.3

    assert decisions(False) == (*decisions(True)[:2], True) != decisions(True)


def test_unseen_clients_never_train_and_the_gap_is_reported():
    attack = ["attack=sign_flip", "attack.scale=0", "num_byzantine=2"]
    simulation, rows, summary = finish("evaluation.unseen=0.4", "rounds=2", *attack)
    unseen, data = summary["unseen"], simulation.workload.data
    seen = [client for client in range(5) if client not in unseen]
    assert len(unseen) == 2 and not set(unseen) & set(summary["byzantine"])
    assert [row["selected"] for row in rows] == [seen, seen]
    scores = [
        accuracy(simulation.model(), data.dataset.test, np.concatenate(shards))
        for shards in ([data.test_shards[c] for c in ids] for ids in (seen, unseen))
    ]
    assert summary["participation_gap"] == pytest.approx(scores[0] - scores[1])


def test_fine_tuning_is_a_gradient_step_on_the_clients_own_data():
    tuning = ["finetune.steps=1", "finetune.lr=2", "local.batch_size=2000", "log.client_tests=true"]
    simulation, rows, _ = finish(*tuning, "rounds=1")
    data, model = simulation.workload.data, simulation.model()
    own, test = data.dataset.train.take(data.shards[3]), data.dataset.test.take(data.test_shards[3])
    functional.cross_entropy(model(own.inputs), own.labels).backward()
    torch.optim.SGD(model.parameters(), lr=2).step()
    expected = functional.cross_entropy(model(test.inputs), test.labels).item()
    assert rows[0]["client_tests"][3]["loss"] == pytest.approx(expected, rel=1e-4)
    assert rows[0]["finetuned_accuracy"] == rows[0]["client_accuracy"]["mean"]


@pytest.mark.parametrize("client", ["clients.Client", "counting.Counts"])
def test_fine_tuning_leaves_training_as_it_was(client, tmp_path, monkeypatch):
    (tmp_path / "counting.py").write_text("""
from clients import Client

class Counts(Client):
    def getDelta(self):
        self.state["calls"] = self.state.get("calls", 0) + 1
        return {name: value / self.state["calls"] for name, value in self.stateChange.items()}
""")
    monkeypatch.syspath_prepend(tmp_path)
    kept = ["rounds=3", "local.momentum=0.9", "local.keep_state=true", f"client._target_={client}"]
    assert finish(*kept)[2]["model_sha256"] == finish(*kept, "finetune.epochs=1")[2]["model_sha256"]


def test_a_run_stops_early_and_tells_its_clients():
    simulation, _, summary = finish(VALIDATED, "early_stop.patience=2", "early_stop.delta=1")
    assert (summary["rounds"], summary["status"], summary["stopped_early"]) == (3, "finished", True)
    assert simulation.host.state["converged"] == set(range(5))


def test_each_client_stops_on_its_own():
    stopping = ["early_stop.patience=1", "early_stop.scope=client"]
    _, rows, summary = finish("baseline=local", VALIDATED, *stopping)
    stops = summary["stopped_at"]
    assert len(set(stops.values())) > 1 and summary["rounds"] == max(stops.values())
    for row in rows:
        assert row["selected"] == [c for c in range(5) if row["round"] <= stops[c]]


def test_under_the_local_baseline_each_client_learns_as_if_alone():
    _, rows, summary = finish("baseline=local", "rounds=2", "log.client_tests=true")
    alone = byzlab.build(SMALL).server
    for _ in range(2):
        alone.train_model(clients=[2])
        alone.update_model()
    tests = rows[-1]["client_tests"]
    assert tests[2]["loss"] == pytest.approx(alone.test_model([2])[2]["loss"], rel=1e-5)
    hits = sum(test["accuracy"] * test["samples"] for test in tests.values())
    assert summary["accuracy"] == pytest.approx(hits / 360)
    assert summary["bytes_read"] == summary["bytes_written"] == 0


def test_the_global_baseline_descends_on_the_pooled_data():
    simulation = byzlab.build([*SMALL, "baseline=global", "local.batch_size=2000"])
    model, train = simulation.model(), simulation.workload.data.dataset.train
    functional.cross_entropy(model(train.inputs), train.labels).backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    simulation.step()
    torch.testing.assert_close(simulation.model().state_dict(), model.state_dict())


@pytest.mark.parametrize("mode", ["engine=batched", "engine=loop", "collection=secret_shared"])
def test_several_models_are_one_module_dict(mode, tmp_path):
    (tmp_path / "ensembles.py").write_text("""
from torch import nn

class Pair(nn.ModuleDict):
    def __init__(self):
        super().__init__({"left": nn.Linear(32, 10), "right": nn.Linear(32, 10)})

    def forward(self, x):
        left, right = x.flatten(1).chunk(2, dim=1)
        return self["left"](left) + self["right"](right)
""")
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "pair.yaml").write_text("_target_: ensembles.Pair")
    overrides = ["model=pair", "num_clients=3", "local.batch_size=2000", mode]
    simulation = byzlab.build(overrides, config_dir=tmp_path)
    model, train = simulation.model(), simulation.workload.data.dataset.train
    functional.cross_entropy(model(train.inputs), train.labels).backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    simulation.step()
    torch.testing.assert_close(simulation.model().state_dict(), model.state_dict())


@pytest.mark.parametrize(
    "mode",
    [
        ["baseline=local", "early_stop.patience=2", "early_stop.scope=client", "per_round=3"],
        ["baseline=global", "early_stop.patience=3", "early_stop.delta=1"],
        ["evaluation.unseen=0.2", "finetune.steps=2"],
    ],
)
def test_every_mode_resumes(mode, resumes):
    resumes(*SMALL, VALIDATED, *mode, "rounds=6", after=3)


def test_the_best_round_survives_a_resume():
    simulation, _, summary = finish(VALIDATED, "rounds=2")
    resumed = byzlab.build([*SMALL, VALIDATED, "rounds=2"])
    resumed.load_state_dict(simulation.state_dict())
    assert resumed.summarise([])["best_round"] == summary["best_round"]
