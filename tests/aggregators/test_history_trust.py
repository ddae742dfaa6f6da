import math
from itertools import combinations

import numpy as np
import pytest
import torch

from aggregators import create
from aggregators.history_trust.anchor import anchor, share_within
from aggregators.history_trust.evidence import circles, collusion, excess, opposition
from aggregators.history_trust.roster import Roster

DIGITS = ["partition=dirichlet", "partition.alpha=0.5", "num_byzantine=4", "eval_every=30"]


def honest_rounds(rounds, n=20):
    """Rows with a part that all share, a lasting part of their own, and a fresh part."""
    return torch.randn(300) + torch.randn(n, 300) + 0.5 * torch.randn(rounds, n, 300)


def test_opposition_sums_the_cosines_outside_the_circle():
    sides = np.array([1, 1, 1, -1, -1])
    cosines = 0.5 * np.outer(sides, sides) + 0.5 * np.eye(5)
    members = circles(cosines, 2)
    assert members.tolist() == [[0, 1], [1, 0], [2, 0], [3, 4], [4, 3]]
    # -(0.5 - 0.5 - 0.5) / 2 for the majority, and -(3 * -0.5) / 2 for the pair.
    assert opposition(cosines, members) == pytest.approx([0.25] * 3 + [0.75] * 2)


@pytest.mark.parametrize("with_rest", [0, 0.6])
def test_collusion_is_the_likeness_that_the_rest_does_not_explain(with_rest):
    cosines = np.array([[1, 1, with_rest], [1, 1, with_rest], [with_rest, with_rest, 1]])
    scores = collusion(cosines, circles(cosines, 2))
    assert scores[:2] == pytest.approx([1 - with_rest**2 / (1 + 1)] * 2)


def test_more_than_f_high_scores_widen_the_deviation_that_judges_them():
    assert excess(np.array([0.0] * 5 + [1] * 2), f=2) == pytest.approx([0] * 5 + [10] * 2)
    assert excess(np.array([0.0] * 4 + [1] * 3), f=2) == pytest.approx([0] * 4 + [1.5] * 3)


def test_the_anchor_is_the_tightest_n_minus_f():
    centre, radius = anchor(torch.tensor([[0.0], [1], [100], [2], [3]]), f=1)
    assert centre == pytest.approx([0.25, 0.25, 0, 0.25, 0.25])
    assert radius == pytest.approx(2 * math.sqrt(1 / 3) * math.sqrt(1.25))


@pytest.mark.parametrize(("radius", "share"), [(2, 0.2), (10, 1), (50, 1)])
def test_a_proposal_is_followed_to_the_edge_of_the_ball(radius, share):
    rows, first, second = torch.tensor([[0.0], [10]]), *np.eye(2)
    assert share_within(rows, second, first, radius) == pytest.approx(share)


@pytest.mark.parametrize("deviations", [3, 1e9])  # The second trusts everyone.
@pytest.mark.parametrize(("n", "f"), [(5, 2), (7, 1), (9, 3)])
def test_the_step_is_near_the_mean_of_any_n_minus_f_rows(n, f, deviations):
    defence = create("history_trust", f=f, deviations=deviations)
    for spread in (1, 0.1, 1e-3) * 4:
        rows = 1 + spread * torch.randn(n, 6, dtype=torch.float64)
        rows[torch.randperm(n)[:f]] = torch.randn(6, dtype=torch.float64)
        step, bound = defence(rows), 1.5 * rows.norm(dim=1).median()
        for kept in map(list, combinations(range(n), n - f)):
            mean, variance = rows[kept].mean(dim=0), rows[kept].var(dim=0, correction=0).sum()
            clipped = mean * min(1, bound / mean.norm())
            assert (step - clipped).square().sum() <= 28 * f / (n - 2 * f) * variance


def test_no_honest_client_is_excluded():
    defence = create("history_trust", f=4)
    for rows in honest_rounds(10):
        defence(rows)
        assert not defence.outcome.excluded


def test_flippers_are_excluded_and_regain_a_tenth_of_their_trust_a_round_at_most():
    defence, rounds = create("history_trust", f=4, memory=0), honest_rounds(6)
    rounds[:3, :4] *= -1
    for rows in rounds[:3]:
        defence(rows)
        assert list(defence.outcome.excluded) == [0, 1, 2, 3]
    for since, rows in enumerate(rounds[3:], start=1):
        defence(rows)
        trust = defence.rule.state["trust"][:4]
        assert (trust > 0).all() and (trust <= 1 - 0.9**since + 1e-12).all()


def test_a_drift_that_hides_in_each_round_shows_in_the_history():
    drift, rounds = torch.randn(300), torch.randn(300) + 2 * torch.randn(12, 20, 300)
    rounds[:, :4] += 0.8 * drift
    shares = {}
    for memory in (0, 0.8):
        defence = create("history_trust", f=4, memory=memory)
        for rows in rounds:
            defence(rows)
        shares[memory] = sum(defence.outcome.weights[client] for client in range(4))
    assert shares[0] > 0.1 and shares[0.8] < 0.05


def test_scaling_every_update_scales_the_step():
    small, large = create("history_trust", f=4), create("history_trust", f=4)
    for rows in honest_rounds(4):
        rows[:4] *= -0.5
        torch.testing.assert_close(large(1024 * rows), 1024 * small(rows))


def test_a_full_roster_forgets_whoever_has_been_away_longest():
    state = Roster.empty()
    for number, client in enumerate([10, 11, 12, 13, 10, 14], start=1):
        roster = Roster(state)
        [seat] = roster.seat(np.array([client]), torch.ones(1, 2), number)
        remembered = roster.trust[seat], roster.profiles[seat].tolist()
        assert remembered == ((0.5, [7, 7]) if number == 5 else (1, [0, 0]))
        roster.trust[seat], roster.profiles[seat] = 0.5, 7
    assert sorted(state["ids"]) == [10, 12, 13, 14]


def test_a_plain_backdoor_fails(run):
    summary = run(*DIGITS, "aggregator=history_trust", "attack=backdoor").summary
    assert summary["accuracy"] > 0.88 and summary["attack_success"] < 0.1


def test_one_class_for_each_client_raises_few_alarms(run):
    lines = ["partition=sorted", "num_byzantine=4", "eval_every=30"]
    trusting, mean = (run(*lines, f"aggregator={r}").summary for r in ("history_trust", "mean"))
    assert trusting["false_alarm_rate"] <= 0.02
    assert trusting["accuracy"] > mean["accuracy"] - 0.03


def test_it_resumes_under_partial_participation(resumes):
    resumes(*DIGITS, "aggregator=history_trust", "attack=alie", "per_round=13", "rounds=6", after=3)
