import pytest
import torch
from torch.testing import assert_close

import byzlab

SIZE = 7510


def build(*given):
    return byzlab.build(" ".join(given).split())


def test_bytes_and_time_follow_the_message():
    clock = "resources=equal resources.seconds_per_sample=0 resources.bandwidth=1000"
    row = build("compression=top_k compression.share=0.01", clock).step()
    message = -(-75 * (32 + 13) // 8)
    assert (row["bytes_written"], row["bytes_read"]) == (20 * message, 20 * 4 * SIZE)
    assert row["simulated_seconds"] == pytest.approx((message + 4 * SIZE) / 1000)


def test_buffers_and_payloads_are_sent_whole():
    row = build("compression=sign algorithm=scaffold model.batch_norm=true").step()
    weights = SIZE + 200
    assert row["bytes_written"] == 20 * (4 + -(-weights // 8) + 4 * weights + 4 * 200 + 8)


@pytest.mark.parametrize("feedback", ["null", "false"])
def test_error_feedback(feedback):
    # The server stands still, so both runs train the same deltas.
    shared = "server.lr=0 per_round=12 precision=float64"
    compressed = build(shared, f"compression=top_k compression.error_feedback={feedback}").server
    plain, errors = build(shared).server, torch.zeros(20, SIZE).double()
    for _ in range(4):
        true = plain.run_round().updates
        wanted = true.deltas + errors[true.ids] * (feedback == "null")
        sent = compressed.run_round().updates.deltas
        assert_close(sent[sent != 0], wanted[sent != 0])
        assert_close(sent.norm(dim=1), wanted.abs().topk(751).values.norm(dim=1))
        errors[true.ids] = wanted - sent


@pytest.mark.parametrize(("feedback", "gain"), [("null", 10), ("true", 1)])
def test_rand_k_drops_its_gain_only_under_feedback(feedback, gain):
    true = build("seed=0").server.run_round().updates.deltas
    given = f"compression=rand_k compression.error_feedback={feedback}"
    sent = build(given).server.run_round().updates.deltas
    assert_close(sent[sent != 0], gain * true[sent != 0])
    assert not torch.equal(sent[0] != 0, sent[1] != 0)


@pytest.mark.parametrize(
    "attack", ["gaussian", "alie", "additive_noise", "planner attack.horizon=2"]
)
@pytest.mark.parametrize("name", ["top_k", "rand_k", "sign", "qsgd compression.levels=3"])
def test_attackers_are_held_to_the_format(name, attack):
    simulation = build(f"compression={name} attack={attack} num_byzantine=2 num_clients=6")
    rows = simulation.server.run_round().updates.deltas[simulation.adversary.byzantine]
    for row in rows:
        if name.endswith("_k"):
            assert 0 < row.count_nonzero() <= 751
        else:
            assert 1 < len(row.unique()) <= (2 if name == "sign" else 7)


@pytest.mark.parametrize("name", ["rand_k", "qsgd", "rand_k compression.then=qsgd"])
def test_an_unbiased_format_takes_nothing_from_an_attack(name):
    simulation = build(f"compression={name} attack=ipm attack.epsilon=10 num_byzantine=8")
    rows, attackers = simulation.server.run_round().updates.deltas, simulation.adversary.byzantine
    mean = rows[[client for client in range(20) if client not in attackers]].mean(dim=0)
    assert float((rows[attackers] @ mean).mean() / (mean @ mean)) == pytest.approx(-10, rel=0.15)


def test_a_flipped_sparse_row_gets_no_second_gain():
    honest, flipped = (
        build(f"compression=rand_k num_byzantine=4 attack={attack}")
        for attack in ("none", "sign_flip")
    )
    rows = [
        s.server.run_round().updates.deltas[flipped.adversary.byzantine] for s in (honest, flipped)
    ]
    assert_close(rows[1], -rows[0])


def test_an_attacker_changes_its_estimate_by_one_message_a_round():
    simulation = build("algorithm=ef21 compression=top_k attack=gaussian num_byzantine=2")
    first, second = (simulation.server.run_round().updates.deltas for _ in range(2))
    assert (first != second)[simulation.adversary.byzantine].sum(dim=1).tolist() == [751, 751]


@pytest.mark.parametrize("name", ["rand_k", "qsgd"])
def test_an_attacker_that_behaves_sends_what_an_honest_client_would(name):
    honest, lying = (
        build(f"compression={name} {attack}").server.run_round().updates.deltas
        for attack in ("", "attack=inflate_loss num_byzantine=4")
    )
    assert torch.equal(honest, lying)


@pytest.mark.parametrize(
    "given",
    [
        "compression=rand_k aggregator=median",
        "compression=top_k algorithm=ef21 per_round=8",
        "compression=qsgd algorithm=marina aggregator=clipped_differences per_round=8",
        "compression=sign aggregator=cached_momenta per_round=8 pre=nnm",
    ],
)
def test_a_rehearsal_is_what_then_happens(given):
    simulation = build(given, "attack=adaptive_ipm num_byzantine=6")
    attack, rehearsed = simulation.adversary.groups[0].attack, []

    def craft(view):
        rehearsed.append(view.rehearse(rows := view.noise()))
        return rows

    attack.craft = craft
    for _ in range(3):
        assert torch.equal(simulation.server.run_round().outcome.delta, rehearsed.pop())


def test_it_resumes(resumes):
    chain = "compression=top_k", "compression.then=qsgd"
    resumes(*chain, "attack=alie", "num_byzantine=3", "per_round=9", "rounds=4", after=2)


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ("compression=top_k compression.share=0", "compression.share"),
        ("compression=top_k compression.then=zip", "unknown compression 'zip'"),
        ("compression=sign compression.error_feedback=2", "true, false or null"),
        ("compression=[top_k,qsgd]", "compression.then"),
        ("compression=top_k collection=secret_shared", "dense"),
        ("compression=top_k baseline=local", "sends nothing"),
        ("compression=top_k topology=ring", "with a server"),
    ],
)
def test_what_is_refused(given, reason):
    with pytest.raises(byzlab.InputError, match=reason):
        build(given)
