import numpy as np
import pytest

import byzlab
from byzlab.errors import InputError

SYBILS = ["scenario=custom", "+attack@scenario.sybils=mpaf", "num_fake=2"]


def test_they_join_and_leave_the_real_clients_as_they_were():
    plain, joined = byzlab.build(), byzlab.build(["attack=mpaf", "num_fake=4"])
    assert joined.adversary.byzantine == [20, 21, 22, 23]
    assert [joined.config[key] for key in ("num_clients", "num_byzantine", "f")] == [20, 4, 4]
    assert [len(shard) for shard in joined.workload.data.shards[20:]] == [0] * 4
    before, after = (simulation.server.run_round().updates for simulation in (plain, joined))
    assert np.allclose(after.deltas[:20], before.deltas, atol=1e-6)
    assert after.sizes[20:].tolist() == [np.median(before.sizes)] * 4


def test_the_rest_of_num_byzantine_are_the_usual_compromised_clients():
    usual = byzlab.build(["attack=mpaf", "num_byzantine=2"]).adversary.byzantine
    mixed = byzlab.build(["attack=mpaf", "num_byzantine=5", "num_fake=3"])
    assert mixed.adversary.byzantine == [*usual, 20, 21, 22]


def test_nobody_joins_without_an_attack():
    simulation = byzlab.build(["num_fake=4"])
    assert (len(simulation.server.participants), simulation.config["f"]) == (20, 4)


def test_they_claim_the_median_loss_when_asked():
    simulation = byzlab.build(["attack=mpaf", "num_fake=1"])
    losses, _ = simulation.population.report_losses(1, [0, 1, 2, 20], simulation.server.model, 8)
    assert losses[3] == sorted(losses[:3])[1]


@pytest.mark.parametrize("engine", ["loop", "batched", "compiled"])
def test_a_cohort_of_fakes_alone(engine):
    server = byzlab.build(["attack=alie", "num_fake=2", f"engine={engine}"]).server
    server.train_model(clients=[20, 21])
    assert not server.update_model().updates.deltas.any()


def test_a_scenario_with_validation_and_client_tests_resumes(resumes):
    door = ["+attack@scenario.door=backdoor", "+scenario.door.count=3", "success.unpoisoned=true"]
    measures = ["evaluation.validation=0.1", "log.client_tests=true", "aggregator=median"]
    resumes(*SYBILS, "+scenario.sybils.ids=[20,21]", *door, *measures, "rounds=3", after=1)


def test_a_stored_run_adds_them_only_once(run):
    first = run("attack=poisonedfl", "num_fake=4", "rounds=2")
    (first.path / "summary.json").unlink()
    assert byzlab.resume(first.path).summary["model_sha256"] == first.summary["model_sha256"]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        (["attack=sign_flip", "num_fake=2"], "fake clients have none"),
        (["attack=sparse", "num_fake=2"], "they have none"),
        (["attack=mpaf", "num_fake=2", "attack.start=3"], "nothing to send while it is off"),
        (["attack=mpaf", "num_fake=2", "num_byzantine=1"], "counts the 2 fake clients too"),
        ([*SYBILS, "+scenario.sybils.ids=[20]"], "21 runs no attack"),
        ([*SYBILS, "+scenario.sybils.count=21"], "draws 21 real clients"),
    ],
)
def test_what_they_cannot_do_is_refused(settings, reason):
    with pytest.raises(InputError, match=reason):
        byzlab.build(settings)


@pytest.mark.parametrize("attack", ["planner", "planner_median", "planner_backdoor", "unrolled"])
def test_they_cannot_plan_without_data(attack):
    with pytest.raises(InputError, match="fake clients have none"):
        byzlab.build([f"attack={attack}", "num_fake=2"]).step()
