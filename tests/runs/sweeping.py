"""A rule that tells what a sweep did with it."""

import json
import time

QUICK = ("rounds=1", "model=logreg")

# It breaks for tau=0, notes its cores, and in round 2 waits while a file named hold exists.
# In that round it is killed, too, if there is a file such as kill3, for tau=3.
RULE = """\
import os, signal, time
from pathlib import Path
from aggregators import Aggregator
from byzlab.core.threads import _cores

class Mine(Aggregator):
    def __init__(self, tau=1):
        self.tau = tau

    def aggregate(self, updates, context):
        with open("played", "a") as file:
            print(self.tau, context.round, _cores(), os.getpid(), file=file)
        while context.round == 2 and Path("hold").exists():
            time.sleep(0.02)
        if context.round == 2 and Path(f"kill{self.tau}").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        return updates.deltas.mean(0) * (1 / self.tau)
"""


def summaries(tmp_path):
    paths = tmp_path.glob("results/*/summary.json")
    return {path.parent: json.loads(path.read_text()) for path in paths}


def played(tmp_path):
    """(tau, round, cores, process id) for each round that the rule began."""
    lines = (tmp_path / "played").read_text().splitlines() if (tmp_path / "played").exists() else []
    return [tuple(map(int, line.split())) for line in lines]


def wait_until(holds, process):
    deadline = time.monotonic() + 240
    while not holds():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.05)
