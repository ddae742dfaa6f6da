import json
from types import SimpleNamespace

import pytest
import torch

import byzlab
from byzlab.core.updates import Updates
from byzlab.measures.detection import Detection
from byzlab.protocol.judgement import Outcome, Verdict
from byzlab.protocol.plan import RoundReport
from byzlab.store.caveats import count_mishaps

RATES = (
    "detection_precision",
    "detection_recall",
    "false_alarm_rate",
    "attacker_weight_share",
    "attacker_selection_share",
)

# From round 2, clients 0 and 1 flip and 2 adds noise; 3 is always unreliable; 4 and 5 are honest.
TRUTH = SimpleNamespace(
    log={},
    roles={0: "flip", 1: "flip", 2: "noise", 3: "poor"},
    byzantine=[0, 1, 2],
    attackers_in=lambda number: {0, 1, 2} if number >= 2 else set(),
    active_in=lambda number: {0, 1, 2, 3} if number >= 2 else {3},
    success_sets=dict,
)
DETECTION = Detection()
DETECTION.run = SimpleNamespace(adversary=TRUTH)


def judged(number, weights=None, verdicts=None, selected=range(6), staleness=None, skipped=False):
    ids = sorted(set(selected))
    by_id = None if weights is None else dict(zip(ids, weights, strict=True))
    excluded = [client for client, weight in (by_id or {}).items() if weight == 0]
    if verdicts is not None:
        verdicts = {client: Verdict(verdicts.get(client, "benign")) for client in ids}
    outcome = None if skipped else Outcome(torch.zeros(1), 2, [], excluded, by_id, verdicts)
    updates = Updates.of(torch.zeros(len(ids), 1), ids, staleness=staleness)
    report = RoundReport(number, list(selected), updates, 2, outcome, None, {})
    return {"round": number, "selected": report.selected, **DETECTION.after_round(report)}


def rates(fields):
    return [fields[name] for name in RATES]


def test_a_round_by_weights():
    row = judged(2, [0, 0, 0.25, 0, 0, 0.75])
    assert rates(row) == [2 / 4, 2 / 3, 2 / 3, 0.25, 0.5]
    assert row["f_exceeded"]


def test_a_verdict_flags_but_unreliable_is_no_accusation():
    row = judged(2, verdicts={0: "noise", 1: "unreliable", 3: "unreliable"})
    assert rates(row) == [1, 1 / 3, 0, None, 0.5]


def test_undefined_rates_are_null():
    assert rates(judged(2)) == rates(judged(2, skipped=True)) == [None, None, None, None, 0.5]
    assert rates(judged(2, [0.5, 0.5], selected=[4, 5])) == [None, None, 0, 0, 0]
    assert rates(judged(2, [0, 0], selected=[0, 1])) == [1, 1, None, None, 1]


def test_excluding_an_attacker_that_is_off_is_a_false_alarm():
    assert rates(judged(1, [0, *[0.2] * 5])) == [None, None, 1 / 6, None, None]


def test_a_client_drawn_twice_holds_two_seats():
    assert judged(2, selected=[0, 0, 4])["attacker_selection_share"] == 2 / 3


def test_an_asynchronous_run_logs_as_attackers_those_whose_rows_were_crafted():
    settings = ["schedule=asynchronous", "attack=nonfinite", "num_byzantine=6", "attack.start=3"]
    simulation = byzlab.build([*settings, "attack.stop=6", "resources=lognormal", "rounds=12"])
    rows = [simulation.step() for _ in range(12)]
    assert any(row["attackers"] for row in rows)
    assert [row["attackers"] for row in rows] == [row.get("dropped", []) for row in rows]


def test_the_summary_pools_client_rounds():
    rows = [
        judged(1, [0, 0.2, 0.2, 0.2, 0.2, 0.2], {0: "targeted"}),
        judged(2, [0.25, 0, 0.25, 0.1, 0.2, 0.2], {1: "sign_flip", 3: "unreliable"}),
        judged(3, [0, 0, 0.1, 0.9], {0: "sign_flip", 1: "noise"}, selected=[0, 1, 2, 4]),
    ]
    summary = DETECTION.summarise(json.loads(json.dumps(rows)))
    assert rates(summary) == pytest.approx([3 / 4, 3 / 6, 1 / 10, (0.5 + 0.1) / 2, 6 / 10])
    assert summary["detection_ratio"] == {"flip": 3 / 4, "noise": 0, "poor": 1 / 2}
    assert summary["first_detected"] == {"flip": 2, "noise": None, "poor": 2}
    assert count_mishaps(rows)["rounds_f_exceeded"] == 2


def test_a_run_with_the_oracle_detects_everything(run):
    overrides = ["scenario=mudhog_exp1", "aggregator=oracle", "scenario.start=2", "rounds=3"]
    summary = run(*overrides).summary
    assert rates(summary) == [1, 1, 0, 0, 11 / 40]
    assert summary["first_detected"] == {
        "label_flip": 2,
        "noise": 2,
        "sign_flip": 2,
        "unreliable": None,
    }
