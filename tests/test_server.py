import json

import numpy as np
import pytest
import torch

import byzlab

# Digits has 1,437 training and 360 test samples; logreg on it has 64 x 10 + 10 parameters.
SMALL = ["model=logreg", "num_clients=3"]
MODEL_BYTES = 650 * 4
FORWARD_FLOPS = 2 * 64 * 10
TRAINING_FLOPS = 2 * FORWARD_FLOPS  # The backward pass needs no gradient for the inputs.


def server_for(*overrides):
    return byzlab.build(overrides).server


def test_a_round_adds_the_size_weighted_mean_times_the_server_rate():
    server = server_for("partition=dirichlet", "num_clients=4", "server.lr=0.5")
    before = server.model.weights
    updates = server.run_round().updates
    shares = torch.tensor(updates.sizes / 1437, dtype=torch.float32)
    assert len(set(updates.sizes)) == 4
    torch.testing.assert_close(server.model.weights, before + 0.5 * shares @ updates.deltas)


def test_driving_by_hand_equals_the_built_in_loop(run):
    overrides = ["per_round=5", "rounds=3", "aggregator=median"]
    server = server_for(*overrides)
    for _ in range(3):
        server.select_clients()
        server.train_model()
        server.update_model()
    assert server.model.sha256() == run(*overrides).summary["model_sha256"]


def test_selection_is_limited_to_the_possible_clients():
    server = server_for(*SMALL)
    sizes = server.select_clients([0, 2], num_clients=20)
    assert server.selected_clients == [0, 2]
    assert [train for train, _ in sizes] == [479, 479]


def test_training_reports_bytes_and_flops():
    costs = server_for(*SMALL).train_model(num_epochs=2, batch_size=10, clients=[1])
    assert costs == {
        1: {
            "bytes_read": MODEL_BYTES,
            "bytes_written": MODEL_BYTES,
            "local_computations": 2 * 479 * TRAINING_FLOPS,
        }
    }


def test_a_minibatch_is_one_step_on_that_share():
    by_share, by_hand = (
        server_for(*SMALL),
        server_for(*SMALL, "local.steps=1", "local.batch_size=47"),
    )
    costs = by_share.train_model(minibatch=0.1, clients=[0])
    by_hand.train_model(clients=[0])
    assert costs[0]["local_computations"] == 47 * TRAINING_FLOPS
    assert torch.equal(
        by_share.update_model().updates.deltas, by_hand.update_model().updates.deltas
    )


def test_probes_are_counted():
    report = server_for(
        *SMALL, "selection=power_of_choice", "selection.d=3", "per_round=1"
    ).run_round()
    loser = next(client for client in range(3) if client not in report.selected)
    assert report.costs[loser] == {
        "bytes_read": MODEL_BYTES,
        "bytes_written": 16,  # a size and a loss
        "local_computations": 479 * FORWARD_FLOPS,
    }


def test_updates_add_up_over_calls():
    together, apart = server_for(*SMALL), server_for(*SMALL)
    together.train_model(clients=[0, 1, 2])
    apart.train_model(clients=[2])
    apart.train_model(clients=[0, 1])
    together.update_model()
    apart.update_model()
    torch.testing.assert_close(apart.model.weights, together.model.weights)


def test_client_tests_cover_the_test_set():
    simulation = byzlab.build(["partition=dirichlet", "num_clients=5"])
    accuracy = simulation.step()["accuracy"]
    tests = simulation.server.test_model()
    ids, _, sizes = simulation.server.get_clients_test_info()
    assert ids == [0, 1, 2, 3, 4]
    assert sum(sizes.values()) == 360
    assert sum(tests[c]["accuracy"] * sizes[c] for c in ids) / 360 == pytest.approx(accuracy)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda server: server.train_model(clients=[7]), "no client has the id 7"),
        (lambda server: server.train_model(batch_size=0, clients=[0]), "batch_size should be"),
        (lambda server: server.update_model(), "call train_model"),
        (lambda server: [server.train_model(clients=[0]) for _ in "12"], "call update_model"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(byzlab.InputError, match=message):
        misuse(server_for(*SMALL))


def test_fedavgm_accumulates_momentum():
    server = server_for(*SMALL, "server=fedavgm")
    start = server.model.weights
    first, second = (server.run_round().outcome.delta for _ in range(2))
    torch.testing.assert_close(server.model.weights, start + first + (0.9 * first + second))


def test_fedadams_first_step():
    server = server_for(*SMALL, "server=fedadam")
    start = server.model.weights
    delta = server.run_round().outcome.delta
    torch.testing.assert_close(server.model.weights, start + 0.01 * delta / (delta.abs() + 0.001))


def test_the_server_optimiser_leaves_buffers_alone():
    server = server_for("model.batch_norm=true", "server=fedavgm", "server.lr=5", "num_clients=3")
    for _ in range(3):
        sent = server.run_round().updates.buffers["2.running_var"]
        torch.testing.assert_close(server.model.buffers["2.running_var"], sent.mean(dim=0))
    assert server.model.buffers["2.num_batches_tracked"].dtype == torch.long


def test_a_cohorts_f_is_its_share_rounded_up(run):
    result = run("attack=sign_flip", "num_byzantine=5", "per_round=6", "rounds=12")
    rows = [json.loads(line) for line in (result.path / "rounds.jsonl").open()]
    truth = [len(set(row["selected"]) & set(result.summary["byzantine"])) for row in rows]
    assert {row["f"] for row in rows} == {2}  # 5/20 of 6 is 1.5
    assert [row["f_exceeded"] for row in rows] == [count > 2 for count in truth]
    assert max(truth) > 2


def test_logged_norms_are_those_of_the_histories():
    overrides = [*SMALL, "log.norms=true", "server.window=2"]
    server, simulation = server_for(*SMALL), byzlab.build(overrides)
    deltas = [server.run_round().updates.deltas[1].numpy() for _ in range(3)]
    norms = [simulation.step() for _ in range(3)][-1]["norms"][1]
    vectors = {"last": deltas[2], "short": (deltas[1] + deltas[2]) / 2, "long": sum(deltas)}
    assert norms == pytest.approx({k: np.linalg.norm(v) for k, v in vectors.items()}, rel=1e-5)


def test_the_aggregator_changes_no_partition_attacker_cohort_or_batch():
    shared = ["partition=dirichlet", "attack=additive_noise", "num_byzantine=4", "per_round=15"]
    one, other = (byzlab.build([*shared, f"aggregator={name}"]) for name in ("mean", "mudhog"))
    assert one.adversary.byzantine == other.adversary.byzantine
    assert torch.equal(
        one.server.run_round().updates.deltas, other.server.run_round().updates.deltas
    )
    assert one.server.run_round().selected == other.server.run_round().selected


@pytest.mark.parametrize("engine", ["compiled", "batched", "loop"])
def test_a_seed_gives_the_same_bits_whatever_the_global_streams_hold(engine):
    def final_hash(seed, global_seed):
        torch.manual_seed(global_seed)
        np.random.seed(global_seed)
        server = server_for(f"seed={seed}", f"engine={engine}", "model.dropout=0.3", "per_round=4")
        server.run_round()
        return server.model.sha256()

    assert final_hash(1, 10) == final_hash(1, 20) != final_hash(2, 10)


@pytest.mark.parametrize("engine", ["compiled", "batched", "loop"])
def test_resume_restores_every_optimiser(engine, resumes):
    kept = ["local.momentum=0.9", "local.keep_state=true", "server=fedadam"]
    model = "model.dropout=0.3" if engine == "compiled" else "model.batch_norm=true"
    resumes(*kept, f"engine={engine}", model, "per_round=6", "rounds=5", after=3)


@pytest.mark.parametrize(("aggregator", "low", "high"), [("mean", 0, 0.12), ("multi_krum", 0.9, 1)])
@pytest.mark.slow
def test_scaled_sign_flips_on_mnist(aggregator, low, high, run, mnist_dir):
    attack = ["attack=sign_flip", "attack.scale=6", "num_byzantine=4", "num_clients=20"]
    data = ["dataset=mnist", f"data_dir={mnist_dir}"]
    assert (
        low
        <= run(*data, *attack, f"aggregator={aggregator}", "rounds=4").summary["accuracy"]
        <= high
    )


def test_the_root_update_follows_the_clients_learning_rate():
    # FLTrust scales rows to the root's norm, and one step is linear in the rate.
    one_step = [*SMALL, "aggregator=fltrust", "local.steps=1"]
    plain, halved = (
        server_for(*one_step, *schedule).run_round().outcome.delta
        for schedule in ([], ["instructions=table", "+instructions.default.lr=0.05"])
    )
    assert plain.any()
    torch.testing.assert_close(halved, plain / 2)
