"""Store one of each kind of file with a release, for the tests that later ones open them.

From a checkout of that release: PYTHONPATH=. python /path/to/record_stored.py /path/to/NAME
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import byzlab
from byzlab.runs.runner import Pause, execute
from tests.release.record import keep, outcome, pause_halfway

SMALL = ("model=logreg", "local.lr=0.5", "num_clients=8", "rounds=6", "progress=false")
TABLE = "dataset=csv dataset.path=table.csv"
FINISHED = {
    "median-0": "aggregator=median attack=ipm num_byzantine=2 seed=0",
    "median-1": "aggregator=median attack=ipm num_byzantine=2 seed=1",
    "mean-0": "aggregator=mean attack=ipm num_byzantine=2 seed=0",
    "mean-1": "aggregator=mean attack=ipm num_byzantine=2 seed=1",
}
APART = {
    "private": "aggregator=dp_fedavg aggregator.noise_multiplier=2",
    "private_with_root": "algorithm=dp_sgd aggregator=zeno f=1 rounds=2",
    "regression": f"{TABLE} objective=regression dataset.label_column=b local.lr=0.05",
}
HALF_FINISHED = {
    "own_rule": "aggregator=drifting attack=alie num_byzantine=3",
    "history_trust": "aggregator=history_trust attack=adaptive_ipm num_byzantine=2",
    "dp_fedavg": "aggregator=dp_fedavg aggregator.epsilon=8 per_round=4",
    "dp_sgd": "algorithm=dp_sgd per_round=4",
    "pgd": "aggregator=median attack=pgd num_byzantine=2",
    "table": f"{TABLE} aggregator=median",
}
RULE = """from byzlab import Aggregator


class Drifting(Aggregator):
    def aggregate(self, updates, context):
        median = updates.deltas.median(dim=0).values
        self.state["step"] = 0.5 * self.state.get("step", 0) + median
        return self.state["step"]
"""
BOARD = """version: 1
about: A table.
seeds: [0, 1]
rules: [median, mean]
federations:
  table:
    overrides: >
      dataset=csv dataset.path=table.csv model=logreg local.lr=1 num_clients=10 num_byzantine=2
      rounds=3 evaluation.validation=0.2
    chance: 0.5
tuning: {seed: 3, probes: [[flip]]}
waves: [[flip]]
confirmed: 1
attacks: {flip: attack=sign_flip attack.scale=10}
"""


def write_inputs():
    Path("mine/aggregator").mkdir(parents=True)
    Path("mine/drifting.py").write_text(RULE)
    Path("mine/aggregator/drifting.yaml").write_text("_target_: drifting.Drifting\n")
    pairs = [((at * 37 % 101 - 50) / 10, at * 11 % 13) for at in range(200)]
    rows = (f"{a},{b},{'xyz'[b % 3]},{int(a + (b - 6) / 4 > 0)}\n" for a, b in pairs)
    Path("table.csv").write_text("a,b,kind,label\n" + "".join(rows))
    Path("board.yaml").write_text(BOARD)


def command(*words):
    program = [sys.executable, "-c", "from byzlab.cli.main import main; main()"]
    return subprocess.run([*program, *words], check=True, capture_output=True, text=True).stdout


def run(text, results_dir, build=byzlab.run):
    own = {"config_dir": "mine"} if "drifting" in text else {}
    return build([*SMALL, *text.split(), f"results_dir={results_dir}"], **own)


def record(into):
    write_inputs()
    expected = {}
    for name, text in (FINISHED | APART).items():
        place = "finished" if name in FINISHED else f"apart/{name}"
        keep(folder := run(text, place).path, into / place)
        expected[name] = outcome(folder)["summary"]
    command("report", "finished", "--export", str(into / "packed.runs"))
    for name, text in HALF_FINISHED.items():
        expected[name] = outcome(run(text, f"whole/{name}").path)
        with suppress(Pause):
            execute(run(text, f"half/{name}", byzlab.build), [pause_halfway])
        keep(next(Path("half", name).glob("*-*")), into / "half_finished" / name)

    found = byzlab.audit([*SMALL, "aggregator=median", "seed=0", "results_dir=audit"])
    for finding in (found.clean, found.worst):
        keep(finding.runs[0].folder.path, into / "audit")
    shutil.copy(next(Path("audit").glob("audit-*.json")), into / "audit")

    expected["board"] = command("leaderboard", "board.yaml", "--update", "--format", "markdown")
    for name in ("table.csv", "board.yaml", "leaderboard.json"):
        shutil.copy(name, into)
    shutil.copytree("mine", into / "mine", ignore=shutil.ignore_patterns("__pycache__"))
    (into / "expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")
    for config in into.rglob("config.yaml"):  # The scratch folder's path means nothing elsewhere.
        config.write_text(re.sub(r"(?m)^config_dir: .*", "config_dir: mine", config.read_text()))


if __name__ == "__main__":
    destination = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        record(destination)
