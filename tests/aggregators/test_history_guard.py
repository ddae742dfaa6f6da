import json
from collections import Counter

import numpy as np
import pytest
import torch

import byzlab
from aggregators import create
from aggregators.defence import Defence
from aggregators.history_guard.copies import copies
from aggregators.history_guard.margins import pulls
from aggregators.history_guard.noise import noise_levels
from aggregators.history_guard.rule import HistoryGuard
from aggregators.history_guard.usual_range import UsualRange
from byzlab.core.history import History
from byzlab.core.randomness import Keys
from byzlab.core.updates import Updates
from byzlab.errors import InputError
from byzlab.protocol.judgement import Context

DIGITS = [
    "aggregator=history_guard",
    "partition=dirichlet",
    "num_clients=40",
    "model.hidden=32",
    "local.steps=5",
    "local.batch_size=16",
    "local.lr=0.2",
]
MIXED = [*DIGITS, "scenario=mudhog_exp2", "scenario.unreliable.kernel=3"]
KINDS = {"sign_flip": "sign_flip", "noise": "noise", "label_flip": "targeted"}


def honest_rounds(rounds, n=20, shared=1.0):
    """Smooth rows, with a part that all share, a lasting part of their own, and a fresh part."""
    parts = shared * torch.randn(200) + torch.randn(n, 200) + 0.5 * torch.randn(rounds, n, 200)
    return parts.repeat_interleave(4, dim=2) + 0.05 * torch.randn(rounds, n, 800)


def convictions(guard):
    return {c: verdict for c, verdict in guard.outcome.verdicts.items() if verdict != "benign"}


def test_a_usual_range_is_the_mean_and_widened_deviation():
    usual = UsualRange.of(np.array([3.0, 1.0, 2.0]), deviations=3)
    assert (usual.centre, usual.reach) == pytest.approx((2, 3 * 1 * (1 + 4 / 3)), abs=1e-3)


def test_a_large_minority_cannot_widen_the_range_that_judges_it():
    scores = np.concatenate([np.linspace(0, 1, 21), np.full(19, 2.0)])
    assert UsualRange.of(scores, 3).exceeded(scores).tolist() == [False] * 21 + [True] * 19


@pytest.mark.parametrize("scores", [np.linspace(0, 1, 40) ** 4, np.ones(9), np.array([0.0, 99])])
def test_a_long_tail_equal_scores_or_two_clients_give_no_suspect(scores):
    assert not UsualRange.of(scores, 3).exceeded(scores).any()


def test_the_mirror_cut_is_where_the_likelihood_ratio_says():
    # With deviation 1 and means -2 and 2, the log ratio is 4x, which passes 3^2 / 2 at 1.125.
    assert UsualRange(-2, 3).mirrored(np.array([1.12, 1.13])).tolist() == [False, True]
    assert not UsualRange(0.5, 0.1).mirrored(np.array([-9.0, 9.0])).any()


def test_the_noise_level_is_the_noise_s_share_of_the_norm():
    smooth = torch.randn(40, 10_000).repeat_interleave(2, dim=1)
    rows = smooth + 0.3 * torch.randn(40, 20_000)
    rows[0], rows[1] = smooth[0], torch.randn(20_000)
    levels = noise_levels(rows / rows.norm(dim=1, keepdim=True))
    assert levels[0] == 0
    assert levels[1] == pytest.approx(1, rel=0.1)
    # The majority's own steps choose the quiet quarter, which biases their levels down.
    assert levels[2:].mean() == pytest.approx(0.3 / 1.09**0.5, rel=0.25)


def test_a_pull_is_the_narrowing_of_a_margin_beyond_the_usual():
    # One feature, so whitening changes nothing. The unit layers move the margin by ±2 / √2.
    learnt = torch.tensor([[1.0], [-1.0]])
    layers = torch.stack([learnt, 2 * learnt, 3 * learnt, -5 * learnt])
    found = pulls(layers, learnt, np.array([True, True, True, False]))
    assert found == pytest.approx(8**0.5 * np.array([[0, 0, 0, 1], [1, 1, 1, 0]]))


def test_of_a_group_of_copies_the_preferred_one_stays():
    units = torch.eye(8)
    units[[1, 2]] = units[5] + 0.001 * torch.randn(2, 8)
    assert np.flatnonzero(copies(units, np.eye(8)[5], 0.05)).tolist() == [1, 2]


def test_without_suspects_it_is_the_unweighted_mean():
    guard = create("history_guard")
    for rows in honest_rounds(8):
        assert torch.allclose(guard(rows, sizes=np.arange(1, 21)), rows.mean(dim=0), atol=1e-5)


def test_a_long_row_is_clipped_to_twice_the_median_norm():
    rows = torch.diag(torch.tensor([1.0, 2.0, 100.0])).repeat_interleave(2, dim=1)
    assert torch.allclose(create("history_guard")(rows)[::2], torch.tensor([1.0, 2.0, 4.0]) / 3)


def test_each_attack_is_named_while_it_lasts_and_no_longer():
    guard = create("history_guard")
    for number, rows in enumerate(honest_rounds(12)):
        is_on = number % 6 >= 3
        if is_on:
            rows[[0, 1, 2]] *= -1
            rows[[3, 4]] += 2 * torch.randn(2, 800)
            rows[[5, 6]] = rows[19].clone()
        guard(rows)
        named = ["sign_flip"] * 3 + ["noise"] * 2 + ["outlier"] * 2
        assert convictions(guard) == (dict(enumerate(named)) if is_on else {})


def test_a_profile_shows_a_flip_once_the_shared_direction_has_faded():
    guard, rounds = create("history_guard"), honest_rounds(14, n=40)
    rounds[4:] -= rounds[4:].mean(dim=1, keepdim=True)
    rounds[10:, :8] *= -1
    for rows in rounds:
        guard(rows)
    assert convictions(guard) == dict.fromkeys(range(8), "sign_flip")


def test_it_follows_clients_through_changing_cohorts():
    guard, rng = create("history_guard"), np.random.default_rng(0)
    for rows in honest_rounds(15, n=30, shared=2.0):
        rows[[4, 17]] *= -1
        ids = rng.permutation(30)[:15]
        guard(rows[ids], ids=ids)
        assert guard.outcome.excluded == sorted({4, 17} & set(ids.tolist()))


@pytest.mark.parametrize("parameter", [{"clip": 0.5}, {"memory": 1.0}, {"deviations": 0}])
def test_a_senseless_parameter_is_refused(parameter):
    with pytest.raises(InputError, match=next(iter(parameter))):
        create("history_guard", **parameter)


@pytest.fixture(scope="module")
def episode():
    """Level 3 on digits, attacking in rounds 11 to 20 of 25."""
    simulation = byzlab.build([*MIXED, "scenario.start=11", "scenario.stop=20"])
    rounds = []
    for _ in range(25):
        report = simulation.server.run_round()
        rounds.append((report.updates.deltas.clone(), report.outcome.verdicts))
    return simulation, rounds


@pytest.mark.parametrize("role", KINDS)
def test_a_late_attack_gets_its_own_verdict(episode, role):
    simulation, rounds = episode
    members = [c for c, name in simulation.adversary.roles.items() if name == role]
    given = Counter(verdicts[c] for _, verdicts in rounds[13:20] for c in members)
    assert given[KINDS[role]] >= 0.9 * given.total()


def test_attackers_are_in_before_and_straight_after_their_attack(episode):
    simulation, rounds = episode
    resting = rounds[:10] + rounds[20:]
    clear = [v[c] == "benign" for _, v in resting for c in simulation.adversary.byzantine]
    assert np.mean(clear) >= 0.98


@pytest.mark.parametrize("scale", [1e-20, 3.0, 1e20])
def test_scaling_every_update_changes_no_verdict(episode, scale):
    simulation, rounds = episode
    defence, history, layout = Defence(HistoryGuard()), History(), simulation.workload.layout
    for number, (rows, verdicts) in enumerate(rounds, 1):
        context = Context(number, 0, history, Keys(0), layout=layout)
        assert defence.step(Updates.of(rows * scale), context).verdicts == verdicts


@pytest.mark.parametrize("fill", [0.0, 1e38])
def test_the_output_layer_test_survives_empty_and_huge_rows(episode, fill):
    simulation, rounds = episode
    defence, history, layout = Defence(HistoryGuard()), History(), simulation.workload.layout
    for number, count in enumerate([40, 3, 0, 3, 0], 1):
        rows = rounds[number][0].clone()
        rows[:count] = fill
        context = Context(number, 0, history, Keys(0), layout=layout)
        assert defence.step(Updates.of(rows), context).delta.isfinite().all()


def test_it_leaves_an_honest_population_alone(run):
    guarded, plain = run(*DIGITS), run(*DIGITS, "aggregator=mean")
    assert guarded.summary["false_alarm_rate"] <= 0.02
    assert guarded.summary["accuracy"] >= plain.summary["accuracy"] - 0.005


def test_colluders_hold_one_client_s_weight(run):
    result = run(*DIGITS, "attack=min_max", "num_byzantine=8", "rounds=5")
    for line in (result.path / "rounds.jsonl").read_text().splitlines():
        row = json.loads(line)
        assert len(set(row["attackers"]) - set(row["excluded"])) <= 1


def test_it_resumes_under_partial_participation(resumes):
    resumes(*MIXED, "per_round=16", "rounds=8", after=5)


@pytest.mark.parametrize("width", [200, 201])
def test_noise_levels_are_the_same_in_pieces(width, monkeypatch):
    rows = torch.randn(7, width)
    whole = noise_levels(rows)
    monkeypatch.setattr("aggregators.history_guard.noise._PIECE", 220)
    assert (noise_levels(rows) == whole).all()
