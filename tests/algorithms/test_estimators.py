"""Each method against its formula. A row is -lr times the estimate of the gradient."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import byzlab
from byzlab.algorithms import cohort
from tests.algorithms.problems import LR, SHARDS, X, Y, batch, full_gradients, gradient, top

HALF = "compression=top_k compression.share=0.5"
DENSE, SPARSE = 6 * 8, 3 * 8 + 1  # bytes: three values, and one bit for each of six positions
ESTIMATORS = "marina", "marina algorithm.version=2", "dasha_page", "ef21", "saga"


def rounds(simulation, count):
    """Each round's number, the weights that it started from, its estimates and its report."""
    for number in range(1, count + 1):
        weights = simulation.server.model.weights
        report = simulation.server.run_round()
        yield number, weights, report.updates.deltas / -LR, report


def differences(simulation, number, new, old):
    batches = [batch(simulation, client, number) for client in range(3)]
    return torch.stack([gradient(new, own) - gradient(old, own) for own in batches])


@pytest.mark.parametrize("engine", ["loop", "batched"])
@pytest.mark.parametrize("version", [1, 2])
def test_marina(problem, version, engine):
    given = f"algorithm=marina algorithm.version={version} algorithm.probability=0.4"
    simulation = problem(given, HALF, f"engine={engine} aggregator=median")
    sent, old, before = [], None, None
    for number, weights, found, report in rounds(simulation, 12):
        sent.append(report.costs[0]["bytes_written"])
        if sent[-1] == DENSE:
            expected = full_gradients(weights)
        else:
            base = before.median(dim=0).values if version == 1 else before
            expected = base + top(differences(simulation, number, weights, old), 3)
        assert_close(found, expected)
        assert report.samples == (15 if sent[-1] == DENSE else 3 * 2 * 2)
        old, before = weights, expected
    assert sent[0] == DENSE and set(sent[1:]) == {DENSE, SPARSE}


@pytest.mark.parametrize(("more", "share"), [("", 2 / 5), ("compression=rand_k", 1 / 6)])
def test_marinas_coin_has_the_papers_probability(problem, more, share):
    algorithm = problem("algorithm=marina", more).server.plan.algorithm
    heads = [algorithm.sends_dense(number, False) for number in range(2, 4002)]
    assert np.mean(heads) == pytest.approx(share, abs=0.02)


def test_dasha_page(problem):
    simulation = problem("algorithm=dasha_page algorithm.momentum=0.3", HALF)
    samples, old, h, g = [], None, None, None
    for number, weights, found, report in rounds(simulation, 12):
        samples.append(report.samples)
        if samples[-1] == 15:
            new = full_gradients(weights)
        else:
            new = h + differences(simulation, number, weights, old)
        g = new if number == 1 else g + top(new - h - 0.3 * (g - h), 3)
        assert_close(found, g)
        assert report.costs[0]["bytes_written"] == (DENSE if number == 1 else SPARSE)
        old, h = weights, new
    assert set(samples[1:]) == {15, 12}


def test_ef21_keeps_the_estimates_of_absent_clients(problem):
    g, met = torch.zeros(3, 6, dtype=torch.float64), set()
    for _, weights, found, report in rounds(problem("algorithm=ef21 per_round=1", HALF), 12):
        change, [client] = full_gradients(weights) - g, report.selected
        g[client] += (top(change, 3) if client in met else change)[client]
        assert report.costs.keys() == {client}
        assert report.costs[client]["bytes_written"] == (SPARSE if client in met else DENSE)
        met.add(client)
        assert_close(found, g[sorted(met)])
        assert_close(report.outcome.delta, -LR * g[sorted(met)].mean(dim=0))
        assert (report.updates.staleness == 0).tolist() == [c == client for c in sorted(met)]
    assert len(met) == 3


@pytest.mark.parametrize("method", [*ESTIMATORS[1:3], "saga"])
def test_a_latecomer_starts_from_its_full_gradient(problem, method):
    clock = "resources=equal resources.seconds_per_sample=1 resources.bandwidth=1e30"
    rare = "" if method == "saga" else f"algorithm.probability=1e-9 {HALF}"
    simulation, met, before = problem(f"algorithm={method} per_round=2", rare, clock), set(), 0
    for _, weights, found, report in rounds(simulation, 6):
        for client in set(report.selected) - met:
            assert_close(found[report.updates.ids == client][0], full_gradients(weights)[client])
            assert report.notes["simulated_seconds"] - before >= 3 * len(SHARDS[client]) - 1e-9
        met, before = met | set(report.selected), report.notes["simulated_seconds"]
    assert len(met) == 3


@pytest.mark.parametrize("compression", ["", HALF, "compression=rand_k compression.share=0.5"])
@pytest.mark.parametrize("method", ESTIMATORS[1:4])
def test_an_attacker_flips_the_estimate_that_it_would_have_had(problem, method, compression):
    given = f"algorithm={method} aggregator=oracle num_byzantine=1 {compression}"
    flipping, behaving = (problem(given, f"attack={a}") for a in ("sign_flip", "inflate_loss"))
    [liar] = flipping.adversary.byzantine
    for flipped, true in zip(rounds(flipping, 6), rounds(behaving, 6), strict=True):
        assert_close(flipped[2][liar], -true[2][liar])


def test_ef21_takes_rand_k_without_its_gain(problem):
    simulation = problem("algorithm=ef21 compression=rand_k compression.share=0.5")
    (*_, first, _), (_, weights, second, _) = rounds(simulation, 2)
    is_sent = (second - first).abs() > 1e-12
    assert is_sent.sum(dim=1).tolist() == [3, 3, 3]
    assert_close(second[is_sent], full_gradients(weights)[is_sent])


def test_saga(problem):
    table, picked = None, set()
    for _, weights, found, _ in rounds(problem("algorithm=saga local.batch_size=1"), 30):
        new = torch.stack([gradient(weights, [sample]) for sample in range(len(X))])
        if table is None:
            table = new.clone()
            assert_close(found, full_gradients(weights))
            continue
        for row, shard in zip(found, SHARDS, strict=True):
            estimates = new[shard] - table[shard] + table[shard].mean(dim=0)
            [sample] = shard[((estimates - row).norm(dim=1) < 1e-9).numpy()]
            table[sample] = new[sample]
            picked.add(sample)
    assert len(picked) == len(X)


@pytest.mark.parametrize("method", ESTIMATORS)
def test_with_a_constant_step_it_reaches_the_optimum(problem, method):
    weights = 1 / torch.tensor([4.0] * 4 + [5] * 5 + [6] * 6).double()
    optimum = torch.linalg.solve(
        X.T * weights @ X * 2 / 3 + torch.eye(6), X.T * weights @ Y * 2 / 3
    )
    compression = HALF if method in ("ef21", "dasha_page") else ""
    server = problem(f"algorithm={method} local.weight_decay=1", compression).server
    for _ in range(250):
        server.run_round()
    assert_close(server.model.weights, optimum, atol=1e-7, rtol=0)


def test_a_full_gradient_in_pieces_is_the_same(problem, monkeypatch):
    monkeypatch.setattr(cohort, "_MOST_ACTIVATION_BYTES", 1)
    [(_, weights, found, report)] = rounds(problem("algorithm=ef21"), 1)
    assert_close(found, full_gradients(weights))
    losses = [float(Y[shard].square().mean()) for shard in SHARDS]
    assert report.updates.losses.tolist() == pytest.approx(losses)


def test_a_reply_that_is_not_finite_leaves_the_estimate_as_it_was(problem):
    attack = "attack=nonfinite num_byzantine=1 attack.start=3 attack.stop=3"
    simulation = problem("algorithm=ef21", attack, HALF)
    [liar], played = simulation.adversary.byzantine, list(rounds(simulation, 4))
    assert played[2][3].outcome.dropped == [liar]
    before = played[1][2]
    assert_close(played[3][2][liar], (before + top(full_gradients(played[3][1]) - before, 3))[liar])


def test_the_clock_counts_a_full_gradient(problem):
    clock = "resources=equal resources.seconds_per_sample=1 resources.bandwidth=1e30"
    assert problem("algorithm=ef21", clock).step()["simulated_seconds"] == pytest.approx(3 * 6)


def test_attackers_report_the_same_work_as_honest_clients():
    given = ["algorithm=marina", "attack=alie", "num_byzantine=4", "num_clients=10"]
    assert set(byzlab.build(given).server.run_round().updates.samples) == {32}


@pytest.mark.parametrize("method", ESTIMATORS)
def test_it_resumes(method, resumes):
    more = "compression=rand_k per_round=6 num_clients=8 rounds=5 attack=alie num_byzantine=2"
    resumes(*f"algorithm={method} {more} model.hidden=8 model.batch_norm=true".split(), after=2)


@pytest.mark.slow
@pytest.mark.parametrize("method", ESTIMATORS)
def test_the_engines_agree(method):
    ends = []
    for engine in ("loop", "batched", "compiled"):
        given = f"algorithm={method} engine={engine} partition=dirichlet model.dropout=0.2"
        simulation = byzlab.build([*given.split(), "attack=label_flip", "num_byzantine=2"])
        for _ in range(4):
            simulation.step()
        ends.append(simulation.server.model.weights)
    assert_close(ends[1], ends[0])
    assert_close(ends[2], ends[0])


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ("algorithm=marina local.steps=2", "local.steps=1"),
        ("algorithm=saga local.momentum=0.9", "local.momentum"),
        ("algorithm=marina schedule=asynchronous", "synchronous"),
        ("algorithm=dasha_page instructions=inverse_sqrt", "instructions=constant"),
        ("algorithm=ef21 collection=secret_shared", "secret sharing"),
        ("algorithm=ef21 aggregator=dp_fedavg", "absent clients"),
        ("algorithm=ef21 compression=top_k compression.error_feedback=true", "already corrects"),
        ("algorithm=saga topology=ring", "with a server"),
    ],
)
def test_what_would_break_it_is_refused(given, reason):
    with pytest.raises(byzlab.InputError, match=reason):
        byzlab.build(given.split())


def test_tables_that_cannot_fit_are_refused_beforehand(monkeypatch):
    # 1,437 samples and 20 means, of 7,510 float32 weights each, are 43.8 MB.
    monkeypatch.setattr("byzlab.runs.memory.host_memory", lambda: 30e6)
    byzlab.build(["algorithm=saga"])
    with pytest.raises(byzlab.InputError, match=r"0.0438 GB of it.*raise local.batch_size"):
        byzlab.build(["algorithm=saga", "local.batch_size=1"])
