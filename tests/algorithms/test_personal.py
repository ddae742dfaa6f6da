from statistics import pstdev

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import byzlab
from byzlab.auditing.setup import AuditSetup
from byzlab.report.loading import gather
from byzlab.report.sections import plan_sections
from byzlab.report.spec import table_spec
from tests.algorithms.problems import LR, batch, gradient

SMALL = ["partition=dirichlet", "num_clients=5", "model.hidden=8", "local.steps=2"]
METHODS = "ditto", "fedrep", "fedbn model.batch_norm=true"
WHOLE_BATCHES = "local.batch_size=10000"


def played(*overrides, rounds=3):
    simulation = byzlab.build([*SMALL, f"rounds={rounds}", *" ".join(overrides).split()])
    return simulation, [simulation.step() for _ in range(rounds)][-1]


def descend(model, parameters, samples, decay=0):
    optimizer = torch.optim.SGD(parameters, 0.1, weight_decay=decay)
    for _ in range(2):
        model.zero_grad()
        functional.cross_entropy(model.train()(samples.inputs), samples.labels).backward()
        optimizer.step()


def test_ditto_by_its_formula(problem):
    simulation = problem("algorithm=ditto algorithm.strength=2 per_round=2")
    personal, plain = torch.zeros(3, 6, dtype=torch.float64), problem("per_round=2").server
    for number in range(1, 7):
        sent = simulation.server.model.weights
        for client in simulation.server.run_round().selected:
            own = personal[client]
            own -= LR * (gradient(own, batch(simulation, client, number)) + 2 * (own - sent))
        plain.run_round()
    assert torch.equal(simulation.server.model.weights, plain.model.weights)
    assert_close(torch.cat([simulation.model(c)[1].weight for c in range(3)]), personal)


@pytest.mark.parametrize("engine", ["loop", "batched"])
@pytest.mark.parametrize("method", ["fedrep", "fedrep local.weight_decay=0.1", METHODS[2]])
def test_private_layers_against_plain_torch(method, engine):
    given = f"algorithm={method} engine={engine} {WHOLE_BATCHES} aggregator.weighting=uniform"
    simulation = byzlab.build([*SMALL, *given.split(), "precision=float64"])
    data, models = simulation.workload.data, [simulation.model(c) for c in range(5)]
    private = "3." if "fedrep" in method else "2."
    shared = [name for name, _ in models[0].named_parameters() if not name.startswith(private)]
    for _ in range(3):
        for model, shard in zip(models, data.shards, strict=True):
            parts = [model[3], model[1]] if "fedrep" in method else [model]
            for part in parts:
                decay = simulation.settings.local.weight_decay
                descend(model, part.parameters(), data.dataset.train.take(shard), decay)
        for name in shared:
            mean = torch.stack([model.get_parameter(name).data for model in models]).mean(dim=0)
            for model in models:
                model.get_parameter(name).data = mean.clone()
        report = simulation.server.run_round()
    for client, model in enumerate(models):
        assert_close(simulation.model(client).state_dict(), model.state_dict())
    size = 64 * 8 + 8 + (8 * 10 + 10) * ("fedbn" in method)
    assert report.updates.deltas.shape == (5, size) and not report.updates.buffers
    assert report.costs[0]["bytes_written"] == report.costs[0]["bytes_read"] == 8 * size


@pytest.mark.parametrize("attack", ["label_flip", "unreliable"])
@pytest.mark.parametrize("method", [*METHODS, "plain log.client_tests=true"])
def test_the_measures_are_of_the_honest_clients_own_models_and_samples(method, attack):
    simulation, row = played(f"algorithm={method} attack={attack} num_byzantine=2")
    data, hits = simulation.workload.data, {}
    for client in set(range(5)) - set(simulation.adversary.roles):
        own = data.dataset.test.take(data.test_shards[client])
        hits[client] = (simulation.model(client)(own.inputs).argmax(dim=1) == own.labels).numpy()
    each = [own.mean() for own in hits.values()]
    assert row["personal_accuracy"] == pytest.approx(np.concatenate([*hits.values()]).mean())
    assert row["worst_client_accuracy"] == pytest.approx(min(each))
    assert row["spread_of_accuracy"] == pytest.approx(pstdev(each))
    tops = {c: data.dataset.train.labels[data.shards[c]].bincount().argmax().item() for c in hits}
    by_group = {
        f"mostly_{top}": np.concatenate([hits[c] for c in hits if tops[c] == top]).mean()
        for top in tops.values()
    }
    assert row["group_accuracy"] == pytest.approx(by_group)
    assert row["worst_group_accuracy"] == pytest.approx(min(by_group.values()))
    assert (row["accuracy"] == row["personal_accuracy"]) == method.startswith("fed")


@pytest.mark.parametrize("method", METHODS[:2])
def test_the_floor_is_local_training_whatever_the_attack(method):
    shared = "per_round=4 local.momentum=0.9 local.keep_state=true"
    _, local = played("baseline=local", shared, rounds=6)
    _, clean = played(f"algorithm={method}", shared, rounds=6)
    assert clean["local_accuracy"] == pytest.approx(local["accuracy"])
    weak, strong = (
        played(f"algorithm={method} attack=gaussian num_byzantine=2 attack.std={std}")[1]
        for std in (0, 3)
    )
    assert weak["local_accuracy"] == strong["local_accuracy"]
    assert weak["personal_accuracy"] != strong["personal_accuracy"]


def test_a_backdoor_is_measured_on_the_personal_models():
    attack = "attack=model_replacement num_byzantine=2 success.unpoisoned=true local.lr=0.5"
    rows = {
        method: played(f"algorithm={method}", attack, rounds=10)[1]
        for method in ("plain", "ditto algorithm.strength=0", "ditto algorithm.strength=1")
    }
    plain, alone, tied = ((r["attack_success"], r["unpoisoned_success"]) for r in rows.values())
    assert alone[0] == alone[1] < 0.3 < plain[0]  # No poison reaches a model that trains alone.
    assert tied[0] > tied[1] + 0.1


@pytest.mark.parametrize("method", METHODS)
def test_it_resumes(method, resumes):
    more = "per_round=4 rounds=4 attack=backdoor num_byzantine=1 compression=top_k"
    kept = "local.momentum=0.9 local.keep_state=true aggregator=fltrust"
    resumes(*SMALL, *f"algorithm={method} {more} {kept}".split(), after=2)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS[:2])
def test_the_compiled_engine_agrees(method):
    ends = [
        played(f"algorithm={method} engine={engine} attack=neurotoxin num_byzantine=1")[0].model(0)
        for engine in ("loop", "compiled")
    ]
    assert_close(*(nn.utils.parameters_to_vector(model.parameters()) for model in ends))


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ("algorithm=fedbn", "model.batch_norm=true"),
        ("algorithm=fedrep model=logreg", "every layer would be private"),
        ("algorithm=fedrep algorithm.head=[last]", "unknown layer with weights 'last'"),
        ("algorithm=fedrep aggregator=lfr", "without a whole model"),
        ("algorithm=fedrep log.train=true", "has none"),
        ("algorithm=ditto repair=fine_tune", "repair can't reach"),
        ("algorithm=ditto aggregator=flcert", "can't certify"),
    ],
)
def test_what_would_mislead_is_refused(given, reason):
    with pytest.raises(byzlab.InputError, match=reason):
        byzlab.build(given.split())


@pytest.mark.parametrize("method", METHODS[:2])
def test_the_folder_holds_every_personal_model(method, run):
    folder = run(*SMALL, "rounds=3", f"algorithm={method}").path
    own = np.load(folder / "personal_models.npz")
    saved = {**np.load(folder / "model.npz")}
    saved |= {key.removeprefix("2/"): own[key] for key in own if key.startswith("2/")}
    expected = played(f"algorithm={method}")[0].model(2).state_dict()
    assert_close({name: torch.from_numpy(values) for name, values in saved.items()}, expected)
    assert len(own) == 5 * (4 if method == "ditto" else 2)


def test_an_audit_judges_the_personal_models():
    assert AuditSetup.read(["algorithm=ditto"], None).scale.metric == "personal_accuracy"


def test_a_private_run_stores_no_personal_model(run):
    folder = run(*SMALL, "rounds=1", "algorithm=ditto", "aggregator=dp_fedavg").path
    assert (folder / "model.npz").exists() and not (folder / "personal_models.npz").exists()


def test_the_floor_outlasts_the_global_model(run):
    given = *SMALL, "algorithm=ditto", "num_byzantine=2", "attack=gaussian"
    ruined = run(*given, "attack.std=1e30", "rounds=3").summary
    assert ruined["status"] == "diverged"
    assert (
        ruined["local_accuracy"]
        == run(*given, f"rounds={ruined['rounds']}").summary["local_accuracy"]
    )


class Tiring(byzlab.Client):
    def data_transform(self, data, target):
        self.state["batches"] = self.state.get("batches", 0) + 1
        return data / self.state["batches"], target


@pytest.mark.parametrize("method", METHODS[:2])
def test_a_client_with_state_of_its_own_resumes(method, resumes):
    given = f"algorithm={method} client._target_={__name__}.Tiring"
    resumes(*SMALL, *given.split(), "rounds=3", after=2)
    with_floor, without = (played(given, f"algorithm.floor={on}")[0] for on in ("true", "false"))
    assert_close(with_floor.model(0).state_dict(), without.model(0).state_dict())


def test_fake_clients_blend_in():
    given = [*SMALL, "algorithm=fedrep", "num_fake=2", "attack=mpaf", "model.batch_norm=true"]
    updates = byzlab.build(given).server.run_round().updates
    assert np.isfinite(updates.losses).all()
    assert set(updates.buffers["2.num_batches_tracked"].tolist()) == {2}


def test_a_report_has_a_table_of_the_personal_models(run):
    result = run(*SMALL, "rounds=2", "algorithm=ditto")
    _, personal = plan_sections(gather(result.path), table_spec({}))
    [cell] = personal.table.cells.values()
    assert cell.mean == pytest.approx(100 * result.summary["personal_accuracy"])
