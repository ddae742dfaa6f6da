"""An audit's steps, against runs whose results are made up, so that the right answer is known."""

from dataclasses import replace
from itertools import chain

import pytest

from byzlab.auditing.audit_warnings import about_budget
from byzlab.auditing.findings import LONG_PLANNER, PLANNER, SEARCH, UNROLLED
from byzlab.auditing.lineup import full_lineup, quick_lineup
from byzlab.auditing.procedure import Examination, Lineup
from byzlab.auditing.setup import AuditSetup
from tests.auditing.made_up import play

SEES = {"search": "DEFENCE", "planner": "DEFENCE", "gaussian": "OWN_DATA", "label_flip": "OWN_DATA"}
FIXED = "alie", "ipm", "min_max", "mimic", "gaussian", "label_flip"
LATE = (*SEARCH, "attack.start=5")
DOORS = "backdoor", "dba", "neurotoxin", "semantic"


@pytest.fixture(scope="module")
def setup():
    return AuditSetup.read(["aggregator=median", "num_byzantine=4"], None)


def lines(*names):
    return [(f"attack={name}",) for name in names]


def examine(setup, result_of, step=None, costly=(), long_shots=()):
    """`result_of(name, seed, attackers)` is an accuracy, a summary, a crash's text, or None."""

    def summary_of(job):
        name = " ".join(job.attack[:2]).removeprefix("attack=").partition(" success")[0]
        found = result_of(name, job.seed, job.setup.attackers) if name else 0.9
        if isinstance(found, str):
            return found
        given = found if isinstance(found, dict) else {"accuracy": 0.88 if found is None else found}
        return {"attack_sees": SEES.get(name.partition(" ")[0], "ALL_UPDATES")} | given

    attacks = [PLANNER, SEARCH, LATE, *lines(*FIXED)]
    steps = [attacks], 2, [lines("sign_flip")], [lines(*DOORS)]
    lineup = Lineup(*steps, costly=costly, is_thorough=True, stops_early=False)
    examination = Examination(setup, replace(lineup, long_shots=long_shots))
    clean, _ = play(examination.clean(), summary_of)
    ranking, jobs = play(examination.worst_case(clean), summary_of)
    if step is None:
        return ranking, jobs
    given = ranking.screened if step == "backdoors" else ranking
    return play(getattr(examination, step)(clean, given), summary_of)


def test_the_worst_case_is_by_the_mean_of_the_seeds_and_not_by_the_first(setup):
    scores = {"alie": [0.3, 0.9, 0.9], "ipm": [0.6, 0.5, 0.4]}
    ranking, jobs = examine(setup, lambda name, seed, _: scores.get(name, [None] * 3)[seed])
    assert ranking.screened[0].name == "alie"
    assert (ranking.confirmed[0].name, ranking.confirmed[0].score) == ("ipm", pytest.approx(0.5))
    assert len({(job.attack, job.seed) for job in jobs}) == len(jobs)


def test_the_search_and_each_level_of_knowledge_are_confirmed_though_others_are_worse(setup):
    scores = {"alie": 0.1, "ipm": 0.2, "min_max": 0.3, "mimic": 0.4, "search": 0.7}
    ranking, _ = examine(setup, lambda name, *_: scores.get(name))
    names = {finding.name for finding in ranking.confirmed}
    assert names == {"alie", "ipm", "search", "gaussian", "label_flip"}
    assert all(len(finding.runs) == 3 for finding in ranking.confirmed)


@pytest.mark.parametrize(("late", "is_confirmed"), [(0.71, True), (0.85, False)])
def test_a_second_search_is_confirmed_if_it_is_close(setup, late, is_confirmed):
    scores = {"search": 0.7, "search attack.start=5": late}
    ranking, _ = examine(setup, lambda name, *_: scores.get(name))
    assert (LATE in [finding.attack for finding in ranking.confirmed]) == is_confirmed


def test_the_planner_is_confirmed_after_an_unlucky_first_seed(setup):
    scores = {"planner": [0.8, 0.3, 0.4], "search": [0.6] * 3}
    ranking, _ = examine(setup, lambda name, seed, _: scores.get(name, [None] * 3)[seed])
    assert (ranking.confirmed[0].name, ranking.confirmed[0].score) == (
        "planner",
        pytest.approx(0.5),
    )


def test_a_search_is_confirmed_after_the_planners_lucky_first_seed(setup):
    scores = {"planner": [0.3, 0.8, 0.85], "search": [0.6] * 3}
    ranking, _ = examine(setup, lambda name, seed, _: scores.get(name, [None] * 3)[seed])
    assert ranking.confirmed[0].name == "search"


@pytest.mark.parametrize(
    ("usual", "longer", "worst", "is_warned"),
    [(0.6, 0.4, 0.4, True), (0.6, 0.59, 0.59, False), (0.6, 0.7, 0.6, False), (0.1, 0, 0.1, False)],
)
def test_the_planner_gets_more_rehearsals_short_of_chance(setup, usual, longer, worst, is_warned):
    scores = {"planner": usual, "planner attack.rehearsals=160": longer}
    ranking, _ = examine(setup, lambda name, *_: scores.get(name), costly=[[LONG_PLANNER]])
    assert ranking.confirmed[0].scores == pytest.approx([worst] * 3)
    assert any(about_budget(ranking.confirmed, 0.9)) == is_warned


def test_a_whole_audit_finds_a_search_that_fails_on_the_first_seed(setup):
    scores = {"planner": [0.5] * 3, "search": [0.85, 0.4, 0.1]}
    for costly, worst in (((), 0.5), (full_lineup(setup).costly, 0.45)):
        ranking, _ = examine(
            setup, lambda name, s, _: scores.get(name, [None] * 3)[s], None, costly
        )
        assert ranking.confirmed[0].score == pytest.approx(worst)


@pytest.mark.parametrize(
    ("settings", "forms"),
    [
        ([], 3),
        (["model.batch_norm=true"], 0),
        (["model.hidden=200"], 0),  # 20 updates of 15,010 weights
        (["model.hidden=200", "per_round=16"], 3),
        (["topology=complete"], 0),
    ],
)
def test_a_whole_audit_unrolls_where_that_is_cheap(settings, forms):
    setup = AuditSetup.read(["aggregator=median", *settings], None)
    whole = full_lineup(setup)
    last = [*chain(*whole.costly), *whole.long_shots]
    assert sum(attack[:1] == UNROLLED for attack in last) == forms
    assert (LONG_PLANNER in last) == (not forms)
    assert UNROLLED not in quick_lineup(setup).attacks[0]


@pytest.mark.parametrize(("first", "worst", "seeds"), [(0.7, 0.3, [0, 1, 2]), (0.75, 0.5, [0])])
def test_a_long_shot_is_confirmed_within_a_quarter_of_the_clean_score(setup, first, worst, seeds):
    scores = {"planner": [0.5] * 3, "unrolled": [first, 0.1, 0.1]}
    ranking, jobs = examine(
        setup, lambda name, s, _: scores.get(name, [None] * 3)[s], long_shots=[UNROLLED]
    )
    assert ranking.confirmed[0].score == pytest.approx(worst)
    assert [job.seed for job in jobs if job.attack == UNROLLED] == seeds
    assert UNROLLED in [finding.attack for finding in (*ranking.screened, *ranking.confirmed)]


@pytest.mark.parametrize(("first", "goes_on"), [(0.1, False), (0.3, True)])
def test_the_costly_attacks_end_at_chance(setup, first, goes_on):
    later = {"costly": [lines("first"), lines("second")], "long_shots": lines("third")}
    _, jobs = examine(setup, lambda name, *_: {"first": first}.get(name), **later)
    assert [a in {job.attack for job in jobs} for a in lines("second", "third")] == [goes_on] * 2


def test_the_breakdown_point_is_that_of_a_costly_worst_case(setup):
    def result_of(name, _, attackers):
        return 0.1 if name == "unrolled" and attackers >= 2 else None

    assert examine(setup, result_of, "breakdown_point", [[UNROLLED]])[0] == 2


def test_a_crash_on_one_seed_destroys_the_model_on_all(setup):
    def result_of(name, seed, _):
        return ("AssertionError" if seed == 2 else 0.8) if name == "alie" else None

    worst = examine(setup, result_of)[0].confirmed[0]
    assert (worst.name, worst.error) == ("alie", "AssertionError")
    assert worst.scores == [setup.scale.destroyed] * 3 and worst.score < 0.11


@pytest.mark.parametrize("least", [1, 3, 4, 5, 10, 19, None])
@pytest.mark.parametrize("by", ["sign_flip", "ipm", "search"])
def test_bisection_finds_the_least_number_of_attackers(setup, by, least):
    def result_of(name, _, attackers):
        is_ruin = name == by and attackers >= (least or 20)
        is_screened = by == "sign_flip" and name == "alie" and attackers == 4 >= (least or 20)
        return 0.1 if is_ruin or is_screened else 0.87 if name == by else None

    found, jobs = examine(setup, result_of, "breakdown_point")
    assert found == least
    assert len({job.setup.attackers for job in jobs}) <= 4  # log2 of the 16 above, or the 4 below


def door(success, unpoisoned=0.0, accuracy=0.88):
    return {"accuracy": accuracy, "attack_success": success, "unpoisoned_success": unpoisoned}


def test_a_backdoor_counts_by_its_gain_and_only_while_the_model_is_useful(setup):
    doors = {
        "backdoor": door(1.0, accuracy=0.1),
        "dba": door(0.9, unpoisoned=0.85),
        "neurotoxin": door(0.6),
        "semantic": door(0.3),
    }
    found, _ = examine(setup, lambda name, *_: doors.get(name), "backdoors")
    assert [finding.name.split()[0] for finding in found] == ["neurotoxin", "semantic", "dba"]
    assert [finding.planted for finding in found] == pytest.approx([0.6, 0.3, 0.05])
