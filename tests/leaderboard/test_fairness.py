"""A board that tunes each rule's step, has reference rows, and attacks as an audit does."""

import sys
from itertools import chain
from statistics import fmean

import pytest

from byzlab.auditing.lineup import quick_lineup
from byzlab.auditing.setup import AuditSetup
from byzlab.cli.leaderboard import main
from byzlab.leaderboard.board import Board
from byzlab.leaderboard.results import read_rows
from byzlab.leaderboard.scoring import examination_on

FACTORS = {"quarter": 0.25, "once": 1, "thrice": 3, "fourfold": 4}
BOARD = """
version: 1
rules: [quarter, once, thrice, fourfold]
references: {alone: baseline=local}
seeds: [0, 1]
federations:
  small:
    overrides: >
      model=logreg num_clients=5 num_byzantine=1 rounds=3 eval_every=3 local.steps=2
      evaluation.validation=0.1
    chance: 0.1
tuning: {seed: 2, probes: [[ipm]], steps: [1, 4]}
waves: [[ipm]]
confirmed: 1
attacks: {ipm: attack=ipm}
"""
RULE = """
from byzlab import Aggregator


class Scaled(Aggregator):
    def __init__(self, factor):
        self.factor = factor

    def aggregate(self, updates, context):
        return self.factor * updates.deltas.median(dim=0).values
"""


@pytest.mark.slow
def test_a_rule_times_a_constant_scores_as_itself(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    request.addfinalizer(lambda: sys.modules.pop("scaled", None))
    (options := tmp_path / "lab" / "aggregator").mkdir(parents=True)
    (options.parent / "scaled.py").write_text(RULE)
    for name, factor in FACTORS.items():
        (options / f"{name}.yaml").write_text(f"_target_: scaled.Scaled\nfactor: {factor}")
    scores = {}
    for name, text in {"tuned": BOARD, "fixed": BOARD.replace(", steps: [1, 4]", "")}.items():
        (tmp_path / f"{name}.yaml").write_text(text)
        main([f"{name}.yaml", "--update", "--config-dir", "lab", "hydra/launcher=basic"])
        rows = read_rows(Board.read(f"{name}.yaml"))
        scores[name] = [fmean(rows[rule].ran["small"].worst) for rule in FACTORS]
    assert max(scores["tuned"]) - min(scores["tuned"]) < 0.01
    assert max(scores["fixed"]) - min(scores["fixed"]) > 0.2
    alone = rows["alone"].ran["small"]
    assert rows["alone"].is_reference and (alone.attack, alone.worst) == ("none", alone.clean)
    main(["tuned.yaml", "--check", "aggregator=alone,once", "--config-dir", "lab"])


def test_a_row_can_meet_every_attack_of_an_audit_and_name_it():
    board = Board.read("quick")
    [federation] = board.federations.values()
    setup = AuditSetup.read(federation.overrides, None)
    ours, audits = examination_on(board, federation, setup).lineup, quick_lineup(setup)
    attacks = sorted(chain(*ours.attacks))
    assert (attacks, ours.confirmed, ours.is_thorough) == (sorted(*audits.attacks), 5, True)
    assert all(board.attack_named(board.name_of(attack)) == attack for attack in attacks)
