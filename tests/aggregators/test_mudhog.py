import pytest
import torch

from aggregators import Verdict, create

BOTH = ["mudhog", "mudhog_released"]
FLIPPER, NOISY, TARGETED, UNRELIABLE = 0, 1, [2, 3], 4


def honest():
    return torch.tensor([1.0, 1, 0, 0, 0]).repeat(14, 1)


def mixed():
    rows = honest()
    rows[FLIPPER] *= -1
    rows[NOISY, 2] = 5  # beyond eps
    rows[TARGETED, 3] = 0.4  # within it
    rows[UNRELIABLE, 4] = 0.1
    return rows


def play(defence, rounds, **given):
    outcomes = []
    for rows in rounds:
        defence(rows, **given)
        outcomes.append(defence.outcome)
    return outcomes


def named(outcome):
    return {client: v for client, v in outcome.verdicts.items() if v != Verdict.BENIGN}


def test_mudhog_names_each_kind_after_the_warm_up_and_two_rounds():
    sizes = [1] * 13 + [3]
    *early, fifth = play(create("mudhog"), [mixed()] * 5, sizes=sizes)
    assert all(not named(outcome) and not outcome.excluded for outcome in early)
    assert named(fifth) == {
        0: "sign_flip",
        1: "noise",
        2: "targeted",
        3: "targeted",
        4: "unreliable",
    }
    expected = [weight / 11.5 for weight in [0, 0, 0, 0, 0.5, *sizes[5:]]]
    assert list(fifth.weights.values()) == pytest.approx(expected)


def test_the_released_code_drops_suspects_at_once_and_confirms_at_its_own_pace():
    outcomes = play(create("mudhog_released"), [mixed()] * 9, sizes=[1] * 13 + [3])
    assert [o.excluded for o in outcomes[2:5]] == [[], [1, 2, 3], [0, 1, 2, 3]]
    assert named(outcomes[3]) == {}
    assert named(outcomes[4]) == {0: "sign_flip", 1: "noise"}
    assert [outcome.verdicts[2] for outcome in outcomes[5:7]] == ["benign", "targeted"]
    # Only once the targeted clients are banned, in round 7, is this one the least aligned.
    assert [outcome.verdicts[UNRELIABLE] for outcome in outcomes[7:]] == ["benign", "unreliable"]
    assert list(outcomes[-1].weights.values()) == pytest.approx([0] * 4 + [0.1] * 10)


def test_only_the_true_window_sees_a_flip_that_starts_late():
    late = honest()
    late[FLIPPER] *= -1
    rounds = [honest()] * 4 + [late] * 3
    assert named(play(create("mudhog"), rounds)[-1]) == {FLIPPER: "sign_flip"}
    assert named(play(create("mudhog_released"), rounds)[-1]) == {}


def test_changing_the_kind_of_attack_does_not_reset_the_count():
    flipping, shouting = honest(), honest()
    flipping[0] *= -1
    shouting[0] *= 100
    outcomes = play(create("mudhog", warmup=0), [flipping, shouting])
    assert [named(outcome) for outcome in outcomes] == [{}, {0: "noise"}]


def test_mudhog_readmits_a_client_after_one_clean_round():
    flipping, amends = honest(), honest()
    flipping[0] *= -1
    amends[0] *= 5  # Both of its histories now equal the others'.
    outcomes = play(create("mudhog", warmup=0), [flipping, flipping, amends])
    assert [outcome.excluded for outcome in outcomes] == [[], [0], []]


def test_the_released_code_clears_a_client_after_two_clean_rounds():
    away, back = honest(), honest()
    away[5, 3], back[5, 3] = 1, -4
    rounds = [honest()] * 3 + [away] * 4 + [back, honest()]
    outcomes = play(create("mudhog_released"), rounds)
    assert [o.verdicts[5] for o in outcomes[5:]] == ["benign", "targeted", "targeted", "benign"]
    assert [o.excluded for o in outcomes[7:]] == [[5], []]


@pytest.mark.parametrize("name", BOTH)
def test_warm_up_and_strikes_advance_only_when_a_client_takes_part(name):
    defence, rows, verdicts = create(name), honest(), []
    rows[0] *= -1
    for _ in range(5):
        defence(rows[1:], ids=range(1, 14))
        defence(rows)
        verdicts.append(defence.outcome.verdicts[0])
    assert verdicts == ["benign"] * 4 + ["sign_flip"]
