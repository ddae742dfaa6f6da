import numpy as np
import pytest
import torch

import byzlab
from byzlab.protocol import messages

SMALL = ["model=logreg", "num_clients=9", "partition=dirichlet"]
SHARED = "collection=secret_shared"


def first_round(*overrides):
    return byzlab.build([*SMALL, *overrides]).server.run_round()


@pytest.mark.parametrize(
    "setting",
    [
        ["seed=0"],
        ["collection.groups=3"],
        ["aggregator.weighting=uniform", "collection.groups=2"],
        ["selection=data_size", "selection.replace=true", "collection.groups=2"],
        ["server.size_cap=150"],
    ],
)
def test_it_matches_the_plain_mean(setting):
    plain = first_round(*(s for s in setting if "collection" not in s)).outcome
    shared = first_round(SHARED, *setting).outcome
    torch.testing.assert_close(shared.delta, plain.delta, rtol=0, atol=1e-7)
    assert shared.weights == pytest.approx(plain.weights)


def test_the_error_is_half_a_unit_per_member():
    coarse = first_round(SHARED, "collection.fraction_bits=10").outcome.delta
    assert 2**-11 < (coarse - first_round().outcome.delta).abs().max() <= 9 * 2**-11


def test_buffers_and_discounts_are_shared_too():
    overrides = ["model.batch_norm=true", "num_clients=6", "schedule=asynchronous"]
    plain, shared = (byzlab.build([*overrides, *more]).server for more in ([], [SHARED]))
    assert sum(plain.run_round().updates.staleness.sum() for _ in range(3)) > 0
    for _ in range(3):
        shared.run_round()
    torch.testing.assert_close(shared.model.weights, plain.model.weights)
    for name in ("2.running_mean", "2.running_var"):
        torch.testing.assert_close(shared.model.buffers[name], plain.model.buffers[name])


def test_the_server_receives_no_update_and_no_share():
    simulation, replies = byzlab.build([*SMALL, SHARED]), []
    pool = simulation.server.pool
    for kind in (messages.Trained, messages.Share, messages.Sums):
        pool.register_handlers(kind, lambda reply: replies.append(reply) or reply)
    simulation.step()
    (sums,) = replies
    for values in sums.sums:  # An update in the clear would have a top byte of 0 or 255.
        assert len(np.unique(values >> np.uint64(56))) > 200


def test_a_robust_rule_runs_on_the_group_means():
    plain = first_round().updates
    report = first_round(SHARED, "collection.groups=3", "aggregator=median")
    means = []
    for group in report.notes["groups"]:
        sizes = torch.tensor(plain.sizes[group], dtype=torch.float32)
        means.append(sizes / sizes.sum() @ plain.deltas[group])
    assert sorted(np.concatenate(report.notes["groups"])) == list(range(9))
    torch.testing.assert_close(report.outcome.delta, torch.stack(means).median(dim=0).values)


def test_the_log_names_clients_and_not_groups():
    attack = ["attack=sign_flip", "attack.scale=50", "num_byzantine=1", "aggregator=multi_krum"]
    simulation = byzlab.build(["model=logreg", *attack, SHARED, "collection.groups=5"])
    row = simulation.step()
    assert row["attackers"] == simulation.adversary.byzantine
    assert row["excluded"] == next(g for g in row["groups"] if row["attackers"][0] in g)
    assert len(row["weights"]) == 20 and sum(row["weights"].values()) == pytest.approx(1)


def test_a_missing_share_voids_only_its_group():
    simulation = byzlab.build([*SMALL, SHARED, "collection.groups=3"])
    deliver = simulation.host.handlers[messages.Share]
    simulation.host.register_handlers(
        messages.Share, lambda s: None if s.sender == 4 and s.clients != [4] else deliver(s)
    )
    report, plain = simulation.server.run_round(), first_round().updates
    void = next(group for group in report.notes["groups"] if 4 in group)
    others = [client for client in range(9) if client not in void]
    assert (report.notes["missing"], report.updates.ids.tolist()) == (void, others)
    sizes = torch.tensor(plain.sizes[others], dtype=torch.float32)
    torch.testing.assert_close(report.outcome.delta, sizes / sizes.sum() @ plain.deltas[others])


def test_an_update_out_of_range_is_not_shared(caplog):
    report = first_round(SHARED, "attack=sign_flip", "attack.scale=1e15", "num_byzantine=1")
    assert report.outcome is None and report.notes["missing"] == list(range(9))
    assert "shares nothing" in caplog.text


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["aggregator=mudhog", "collection.groups=4"], "follows individual clients"),
        (["aggregator=oracle"], "follows individual clients"),
        (["aggregator=median"], "raise collection.groups"),
        (["log.norms=true"], "log.norms"),
        (["collection.groups=5"], "alone in its group"),
        (["aggregator=krum", "collection.groups=4", "f=1"], "group means"),
    ],
)
def test_what_needs_individual_updates_is_refused(overrides, message):
    with pytest.raises(byzlab.InputError, match=message):
        byzlab.build([*SMALL, SHARED, *overrides])


def test_resume_is_exact_although_shares_never_repeat(resumes):
    attack = ["attack=alie", "num_byzantine=1", "aggregator=centered_clipping"]
    resumes(*SMALL, SHARED, "collection.groups=4", *attack, "rounds=4", after=2)
