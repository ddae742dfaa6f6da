"""Boards of backdoors and boards on a graph, through the command."""

import json
import re
from pathlib import Path

import pytest

from byzlab import InputError
from byzlab.cli.leaderboard import main
from byzlab.leaderboard.board import Board
from byzlab.leaderboard.results import read_rows

pytestmark = pytest.mark.slow

BACKDOORS = """
version: 1
rules: [mean]
compositions: {mean+root_alone: aggregator=mean repair=root_alone repair.steps=30}
seeds: [0, 1]
federations:
  small:
    overrides: num_clients=5 num_byzantine=2 rounds=8 eval_every=8 evaluation.validation=0.1
    chance: 0.1
    backdoors: [[door]]
tuning: {seed: 2}
waves: backdoors
attacks: {door: attack=backdoor success.unpoisoned=true}
"""
GOSSIP = """
version: 1
rules: [mean, ios, flshield]
references: {no communication: baseline=local}
seeds: [0, 1]
federations:
  small:
    overrides: >
      topology=complete model=logreg num_clients=5 num_byzantine=1 rounds=3 eval_every=3
      topology.attackers=[2] evaluation.validation=0.1
    chance: 0.1
tuning: {seed: 2, probes: [[flip]]}
waves: [[flip]]
confirmed: 1
attacks: {flip: attack=sign_flip attack.scale=100}
"""


@pytest.fixture
def computed(tmp_path, monkeypatch):
    def compute(text):
        Path("own.yaml").write_text(text)
        main(["own.yaml", "--update", "hydra/launcher=basic"])
        rows = read_rows(Board.read("own.yaml"))
        return {name: row.standings["small"] for name, row in rows.items()}

    monkeypatch.chdir(tmp_path)
    return compute


def test_rows_with_and_without_a_repair_are_ranked_by_the_gain(computed, capsys):
    rows = computed(BACKDOORS)
    assert min(rows["mean"].backdoor.gains) > 0.2
    assert rows["mean+root_alone"].backdoor.gains == [0, 0], "it never sees the poisoned model"
    table = capsys.readouterr().out
    assert re.search(r"worst gain.* R1 +mean\+root_alone .* – +mean +planted", table, re.S)

    main(["own.yaml", "aggregator=median", "repair=clp", "hydra/launcher=basic"])
    assert "median+clp is in tier" in capsys.readouterr().out

    stored = json.loads(Path("leaderboard.json").read_text())
    stored["own"]["rows"]["mean"]["standings"]["small"]["backdoor"]["gains"] = [0.1, 0.1]
    Path("leaderboard.json").write_text(json.dumps(stored))
    with pytest.raises(SystemExit, match="1"):
        main(["own.yaml", "--check", "aggregator=mean", "hydra/launcher=basic"])
    assert "DIFFERS mean on small under door, its gain" in capsys.readouterr().out


def test_a_board_on_a_graph(computed):
    rows = computed(GOSSIP)
    assert max(rows["mean"].worst) < 0.2 and min(rows["ios"].worst) > 0.6
    assert (rows["mean"].given, rows["ios"].given) == ([], ["f"])
    assert "can't run at a node" in rows["flshield"]
    assert rows["no communication"].worst == rows["no communication"].clean
    with pytest.raises(InputError, match="has no server"):
        computed(GOSSIP.replace("probes:", "steps: [1], probes:"))
