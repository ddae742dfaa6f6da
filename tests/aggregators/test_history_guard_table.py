import re
import runpy
from pathlib import Path

import pytest

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "history_guard.py"))


def test_recall_counts_from_the_fourth_round_of_each_spell():
    # Client 0 attacks in rounds 1 to 5 and 7 to 10, so rounds 4, 5 and 10 count.
    excluded = {1: [0], 4: [0], 6: [0], 7: [1], 10: [0]}
    rounds = [
        {"selected": [0, 1], "attackers": [] if r == 6 else [0], "excluded": excluded.get(r, [])}
        for r in range(1, 11)
    ]
    assert SCRIPT["exclusions"](rounds) == pytest.approx({"recall": 200 / 3, "excluded": 200 / 11})


def test_it_reads_the_experiment_s_folders(run, tmp_path):
    small = ["experiment=history_guard", "dataset=digits", "rounds=5"]
    run(*small, "scenario=mudhog_exp2", "scenario.unreliable.kernel=3", "scenario.level=3")
    lines = list(SCRIPT["report"](str(tmp_path / "results")))
    assert [line.split(" | ")[0] for line in lines if re.search(r"\| \d", line)] == [
        "| Level 3: recall",
        "| Level 3: benign excluded",
        "| Level 3: accuracy",
    ]
