"""The method, against runs whose results are made up, so that the right answer is known."""

from itertools import chain
from pathlib import Path

import pytest

from byzlab.auditing.setup import AuditSetup
from byzlab.leaderboard.board import Board, Tuning
from byzlab.leaderboard.scoring import examination_on, standing
from byzlab.leaderboard.tuning import tune
from tests.auditing import made_up

BOARD = Board.read(str(Path(__file__).with_name("staged.yaml")))
NAMES = {lines: name for name, lines in BOARD.attacks.items()} | {(): "none"}
MOMENTUM = BOARD.tuning.variants["momentum"]


@pytest.fixture(scope="module")
def bare():
    federation = BOARD.federations["digits"]
    return examination_on(BOARD, federation, AuditSetup.read(federation.overrides, None))


def play(plan, summary_of):
    """The plan's result, and the attacks that it asked for."""
    result, jobs = made_up.play(plan, lambda j: summary_of(j.setup, NAMES[j.attack], j.seed))
    return result, [(NAMES[job.attack], job.seed) for job in jobs]


def scored(bare, accuracy_of):
    def summary_of(setup, attack, seed):
        found = 0.9 if attack == "none" else accuracy_of(attack, seed, setup.attackers)
        return {"accuracy": 0.8} | (found if isinstance(found, dict) else {"accuracy": found})

    variant, _ = play(
        tune(BOARD, bare, [("aggregator=median",)]), lambda *_: {"validation_accuracy": 1}
    )
    return play(standing(BOARD, variant), summary_of)


def test_tuning_goes_by_the_worst_validation_accuracy_on_its_own_seed(bare):
    settings = [("aggregator=centered_clipping", f"aggregator.tau={tau}") for tau in (1, 2, 3)]
    worst = {
        settings[0]: 0.3,
        settings[1]: 0.5,
        settings[2]: 0.505,  # not clearly better
        (*settings[1], "pre=nnm"): 0.4,
        (*settings[1], *MOMENTUM): 0.6,
        (*settings[1], "pre=nnm", *MOMENTUM): 0.55,
    }

    def summary_of(setup, attack, seed):
        value = worst[setup.defence] if attack == "adaptive_ipm" else 0.9
        return {"validation_accuracy": value, "accuracy": 1 - value}

    variant, asked = play(tune(BOARD, bare, settings), summary_of)
    assert variant.examination.setup.defence == (*settings[1], *MOMENTUM)
    assert {seed for _, seed in asked} == {3}


@pytest.mark.parametrize(
    ("with_nnm", "chosen", "seeds_run"),
    [
        ([0.9, 0.2, 0.9], (), {10, 11}),  # It collapses on one seed.
        ([0.5, 0.9, 0.9], (), {10}),  # It trails by every measure.
        ([0.75, 0.9, 0.9], ("pre=nnm",), {10, 11, 12}),  # It trails on that seed, but not the mean.
        ([0.81, 0.71, 0.6], (), {10, 11, 12}),  # It leads by under a point.
    ],
)
def test_a_variant_must_win_over_all_the_tuning_seeds(bare, with_nnm, chosen, seeds_run):
    tuning = {"seed": [10, 11, 12], "variants": {"nnm": ("pre=nnm",)}}
    board = BOARD.model_copy(update={"tuning": BOARD.tuning.model_copy(update=tuning)})
    seen = set()

    def summary_of(setup, attack, seed):
        if has_nnm := "pre=nnm" in setup.defence:
            seen.add(seed)
        by_seed = with_nnm if has_nnm else [0.8, 0.7, 0.6]
        return {"validation_accuracy": by_seed[seed - 10] if attack == "adaptive_ipm" else 0.95}

    variant, _ = play(tune(board, bare, [("aggregator=median",)]), summary_of)
    assert (variant.lines[1:], seen) == (chosen, seeds_run)


@pytest.mark.parametrize(
    "defence",
    ["aggregator=fltrust aggregator.root_size=101", "repair=distil repair.root_size=101"],
)
def test_more_root_data_than_the_board_allows_is_refused(bare, defence):
    reason, asked = play(tune(BOARD, bare, [tuple(defence.split())]), None)
    assert (reason, asked) == ("it takes 101 root samples, and the board allows 100", [])


def test_one_unlucky_seed_does_not_stop_the_attacks(bare):
    by_attack = {"sign_flip_100": [0.1, 0.8, 0.9], "search": [0.5, 0.4, 0.6]}
    found, _ = scored(bare, lambda attack, seed, _: by_attack.get(attack, [0.8] * 4)[seed % 3])
    assert (found.attack, found.worst) == ("search", [0.5, 0.4, 0.6])


def test_the_attacks_stop_at_chance(bare):
    found, asked = scored(bare, lambda attack, *_: 0.1 if attack == "nonfinite" else 0.8)
    assert found.attack == "nonfinite"
    assert not {"alie", "search"} & {attack for attack, _ in asked}


@pytest.mark.parametrize("least", [1, 4, 5, 9, 19])
def test_the_breakdown_point(bare, least):
    found, _ = scored(bare, lambda attack, _, n: 0.44 if attack == "ipm_1" and n >= least else 0.46)
    assert found.breakdown == least


def test_a_backdoor_counts_over_its_unpoisoned_rate_and_only_in_a_useful_model(bare):
    summaries = {
        "backdoor": {"attack_success": 0.5, "unpoisoned_success": 0.1},
        "search_backdoor": {"attack_success": 0.9, "unpoisoned_success": 0.6},
        "model_replacement": {"attack_success": 1.0, "unpoisoned_success": 0.0, "accuracy": 0.7},
    }
    found, _ = scored(bare, lambda attack, *_: summaries.get(attack, {"attack_success": 0}))
    assert (found.backdoor.attack, found.backdoor.planted) == ("backdoor", pytest.approx(0.4))


def with_backdoors(bare, successes):
    def summary(attack, seed, _):
        return {"attack_success": successes.get(attack, [0] * 4)[seed], "unpoisoned_success": 0}

    found, asked = scored(bare, summary)
    return found.backdoor, {attack for attack, _ in asked}


def test_a_rule_that_stops_the_first_backdoors_faces_the_rest(bare):
    successes = {"backdoor": [0.2] * 3, "dba": [1, 0, 0.2], "cerberus": [0.9, 0.6, 0.6]}
    backdoor, _ = with_backdoors(bare, successes)
    assert (backdoor.attack, backdoor.planted) == ("cerberus", pytest.approx(0.7))


def test_weaker_backdoors_in_a_later_wave_do_not_replace_the_strongest(bare):
    backdoor, _ = with_backdoors(bare, {"backdoor": [0.5] * 3, "dba": [1, 0, 0.2]})
    assert (backdoor.attack, backdoor.planted) == ("backdoor", pytest.approx(0.5))


def test_the_backdoors_stop_once_one_gains_90_points(bare):
    backdoor, asked = with_backdoors(bare, {"backdoor": [0.95] * 3, "dba": [1] * 3})
    assert backdoor.attack == "backdoor"
    assert "dba" not in asked


def test_a_board_of_backdoors_keeps_each_seeds_gain_and_runs_no_other_attack():
    federation = BOARD.federations["digits"].model_copy(update={"breakdown": []})
    changes = {"waves": "backdoors", "confirmed": None, "tuning": Tuning(seed=3)}
    board = BOARD.model_copy(update=changes)
    bare = examination_on(board, federation, AuditSetup.read(federation.overrides, None))

    def summary_of(setup, attack, seed):
        if attack == "none":
            return {"accuracy": 0.9, "validation_accuracy": 0.9}
        success = [0.5, 0.3, 0.4][seed] if attack == "dba" else 0.2
        return {"accuracy": 0.85, "attack_success": success, "unpoisoned_success": 0.1}

    variant, tuned = play(tune(board, bare, [("aggregator=median", "repair=project")]), summary_of)
    found, asked = play(standing(board, variant), summary_of)
    assert (found.attack, found.worst, found.backdoor.gains) == ("dba", [0.85] * 3, [0.4, 0.2, 0.3])
    assert found.given == ["root data"] and tuned == [("none", 3)]
    assert {attack for attack, _ in asked} == {"none", *chain(*federation.backdoors)}


@pytest.mark.parametrize(("others", "worst", "seeds"), [(0.8, "dba", [0, 1, 2]), (0.1, None, [])])
def test_a_costly_attack_runs_on_every_seed_short_of_chance(bare, others, worst, seeds):
    federation = BOARD.federations["digits"].model_copy(update={"costly": ["dba"], "backdoors": []})
    board = BOARD.model_copy(update={"federations": {"digits": federation}})
    found, asked = scored(
        examination_on(board, federation, bare.setup),
        lambda attack, seed, _: [0.9, 0.5, 0.4][seed] if attack == "dba" else others,
    )
    assert found.attack == (worst or "sign_flip_100")
    assert [seed for attack, seed in asked if attack == "dba"] == seeds
