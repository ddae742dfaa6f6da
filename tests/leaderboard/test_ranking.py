import re

import numpy as np
import pytest

from byzlab.auditing.jobs import Job, together
from byzlab.leaderboard.board import Board
from byzlab.leaderboard.ranking import places
from byzlab.leaderboard.results import BackdoorRates, Row, Standing
from byzlab.leaderboard.sheets import sheets, variant_of
from byzlab.report.formats import latex, markdown, plain_text

QUICK, STANDARD = Board.read("quick"), Board.read("standard")


def standing(worst, clean=0.9, **more):
    fields = {"defence": "aggregator=x", "given": [], "attack": "alie"} | more
    return Standing(clean=[clean] * len(worst), worst=worst, **fields)


def row(worst, is_reference=False, **more):
    found = worst if isinstance(worst, str) else standing(worst, **more)
    return Row(settings=[], standings={"digits": found}, is_reference=is_reference)


def tiers(rows):
    return [(name, str(place)) for name, place in places(QUICK, rows, ["digits"]).items()]


def test_tiers_go_by_the_paired_difference():
    rows = {
        "noisy": row([0.72, 0.52, 0.53]),  # less steady: 12, -18, 3: a mean of -1, an error of 8.9
        "steady": row([0.60, 0.70, 0.50]),
        "behind": row([0.59, 0.69, 0.49]),  # a point under steady on every seed
        "far": row([0.20, 0.21, 0.19]),  # t = 7.7, 7.5 and 5.9 against those: p < 0.03
    }
    assert tiers(rows) == [("steady", "1"), ("behind", "2"), ("noisy", "2"), ("far", "3")]


def test_seeds_that_lie_far_apart_lift_no_rule_to_the_top():
    rows = {"best": row([0.9] * 3), "next": row([0.8] * 3), "wild": row([0.95, 0.2, 0.9])}
    assert tiers(rows) == [("best", "1"), ("next", "2"), ("wild", "2?")]


def test_a_rule_that_only_its_noise_keeps_in_a_tier_is_marked():
    rows = {
        "best": row([0.9] * 3),
        "near": row([0.95, 0.7, 0.9]),  # 5 points behind
        "wild": row([0.95, 0.6, 0.9]),  # 8.3 behind, with a standard error of 10.9
    }
    assert tiers(rows) == [("best", "1"), ("near", "1"), ("wild", "1?")]
    assert "? over 5 points behind" in plain_text(sheets(QUICK, rows)["quick"])
    assert "points behind" not in plain_text(sheets(QUICK, rows, top=2)["quick"])


def test_a_rule_at_chance_shares_no_tier_with_one_above_it():
    rows = {"wild": row([0.95, 0.1, 0.12]), "ruined": row([0.1] * 3)}
    assert tiers(rows) == [("wild", "1"), ("ruined", "2")]


def test_rules_with_root_data_have_tiers_of_their_own():
    rows = {
        "rooted": row([0.9] * 3, given=["root data"]),
        "plain": row([0.7] * 3),
        "weak": row([0.5] * 3, given=["f", "root data"]),
    }
    assert tiers(rows) == [("rooted", "R1"), ("plain", "1"), ("weak", "R2")]
    assert sheets(QUICK, rows, top=1)["quick"].stubs == [["1", "plain"], ["R1", "rooted"]]


@pytest.mark.parametrize(("rules", "seeds"), [(2, 2), (2, 3), (10, 2), (10, 3)])
def test_a_board_of_equal_rules_separates_some_at_most_one_time_in_twenty(rules, seeds):
    rng, boards = np.random.default_rng(0), 1000
    separated = 0
    for drawn in rng.normal(0.6, 0.03, (boards, rules, seeds)) + rng.normal(
        0, 0.05, (boards, 1, seeds)
    ):
        rows = {str(at): row(worst.tolist()) for at, worst in enumerate(drawn)}
        separated += any(place.tier > 1 for place in places(QUICK, rows, ["digits"]).values())
    assert 0.02 < separated / boards < 0.05 + 0.014  # two standard errors of the simulation


def test_rules_at_chance_share_a_tier_and_some_rows_have_none():
    rows = {
        "under": row([0.0, 0.01, 0.02], clean=0.9),
        "at": row([0.11, 0.12, 0.1], clean=0.8),
        "above": row([0.13, 0.13, 0.13]),
        "oracle": row([0.9, 0.9, 0.9], is_reference=True),
        "illegal": row("needs n > 9f"),
    }
    assert tiers(rows) == [("above", "1"), ("under", "2"), ("at", "2")]
    assert re.search(r"^ +2 +at ", plain_text(sheets(QUICK, rows)["quick"]), re.M)


def test_a_board_of_backdoors_puts_the_least_gain_first_among_useful_models():
    def gaining(gains, clean=0.9, success=0.5):
        rates = BackdoorRates(attack="dba", success=success, unpoisoned=0.1, gains=gains)
        return row([clean] * 3, clean=clean, backdoor=rates)

    board = QUICK.model_copy(update={"waves": "backdoors", "least_accuracy": 0.8})
    rows = {
        "planted": gaining([0.99, 0.98, 0.97]),
        "planted too": gaining([0.84, 0.85, 0.86], clean=0.85, success=0.95),
        "some": gaining([0.3, 0.4, 0.5]),
        "little": gaining([0.01, 0.12, 0.2]),
        "useless": gaining([0, 0, 0], clean=0.79),
    }
    [table] = sheets(board, rows).values()
    assert [(*stub, str(row[0])) for stub, row in zip(table.stubs, table.entries, strict=True)] == [
        ("1", "little", "11.0 ± 9.5"),
        ("2", "some", "40.0 ± 10.0"),
        ("3", "planted", "planted"),
        ("3", "planted too", "planted"),
        ("–", "useless", "0.0 ± 0.0"),
    ]


def test_no_rule_is_in_the_first_tier_for_want_of_a_better_one():
    rows = {"lost": row([0.1] * 3), "rooted": row([0.5] * 3, given=["root data"])}
    assert tiers(rows) == [("rooted", "R1")]


def test_a_note_names_the_rules_that_their_root_set_alone_beats():
    rows = {
        "root set alone": row([0.8] * 3, is_reference=True),
        "better": row([0.81] * 3, given=["root data"]),
        "worse": row([0.79] * 3, given=["root data"]),
        "rootless": row([0.5] * 3),
    }
    assert "under attack, the root set alone beats worse" in sheets(QUICK, rows)["quick"].notes


def test_a_board_averages_its_federations_with_each_at_least_chance():
    names = list(STANDARD.federations)
    worst = [[0.5, 0.702], [0.1, 0.3]]  # 60.1, and then chance, which is 75.9
    rows = {
        "whole": Row(settings=[], standings=dict(zip(names, map(standing, worst), strict=True))),
        "part": Row(
            settings=[], standings=dict.fromkeys(names, "no") | {names[0]: standing([1, 1])}
        ),
    }
    whole, first, *_ = sheets(STANDARD, rows, details=True).values()
    assert [str(e) for e in whole.entries[0][:4]] == ["68.0", "90.0", "60.1", "chance"]
    assert whole.stubs == [["1", "whole"], ["–", "part"]]
    assert [stub[1] for stub in first.stubs] == ["part", "whole"]


def test_a_row_as_text_and_a_name_stays_text():
    backdoor = BackdoorRates(attack="backdoor", success=0.75, unpoisoned=0.05)
    more = {"breakdown": 7, "backdoor": backdoor, "false_alarms": 0.2, "milliseconds": 1.26}
    rows = {
        "a|b%": row([0.5, 0.6, 0.7], given=["f", "history"], **more),
        "second": row([0.3] * 3),
        "brittle": row([0.1] * 3, error="OverflowError"),
    }
    [table] = sheets(QUICK, rows, top=1, own="brittle").values()
    rest = "60.0 ± 10.0 | 90.0 | alie | default | 7 | +70 | 20.0 | 1.3 | f, history"
    assert rf"| 1 | a\|b% | {rest} |" in markdown(table)
    assert "| 3 | brittle | **chance‡** |" in markdown(table)
    assert "second" not in markdown(table)
    assert r"a\textbar{}b\%" in latex(table, "x")


@pytest.mark.parametrize(
    ("defence", "words"),
    [
        ("aggregator=x aggregator.tau=3 pre=nnm", "tau=3, nnm"),
        ("aggregator=x pre=clip", "pre=clip"),
        ("aggregator=x pre=nnm server.lr=1.15625", "nnm, server.lr=1.16"),
        (" ".join(("aggregator=x", *QUICK.tuning.variants["nnm + momentum"])), "nnm + momentum"),
    ],
)
def test_a_variant_in_words(defence, words):
    assert variant_of(QUICK, tuple(defence.split())) == words


def test_plans_share_their_batches_and_get_their_own_runs():
    def plan(*batches):
        seen = []
        for batch in batches:
            seen += yield [Job(None, (), seed) for seed in batch]
        return seen

    whole = together([plan([1, 2], [3]), plan(), plan([4])])
    assert [job.seed for job in next(whole)] == [1, 2, 4]
    assert [job.seed for job in whole.send(["a", "b", "d"])] == [3]
    with pytest.raises(StopIteration) as end:
        whole.send(["c"])
    assert end.value.value == [["a", "b", "c"], [], ["d"]]
