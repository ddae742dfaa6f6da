"""byzlab beside a user's own files of the same names."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
CLASHING = {
    "clients.py": "from byzlab import Client\nX = 'mine'\nclass Theirs(Client): pass\n",
    "server.py": "X = 'mine'\nclass Server: pass\n",
    "attacks.py": "from byzlab import Attack\nclass Still(Attack):\n"
    "    def craft(self, view): return view.zeros()\n",
    "aggregators.py": "from byzlab import Aggregator\nfrom clients import X\n"
    "class First(Aggregator):\n"
    "    def aggregate(self, updates, context):\n"
    "        context.log['x'] = X\n        return updates.deltas[0]\n",
    "conf/__init__.py": "",
    "conf/aggregator/first.yaml": "_target_: aggregators.First\n",
    "conf/attack/still.yaml": "_target_: attacks.Still\n",
}
THEIRS = ["aggregator=first", "attack=still", "client._target_=clients.Theirs", "num_byzantine=2"]
SCRIPT = f"""
FIRST
import byzlab, clients, server
from byzlab import Client, Server
assert clients.X == server.X == "mine"
assert Server is not server.Server and issubclass(clients.Theirs, Client)
byzlab.run({THEIRS} + ["rounds=1"], "conf")
byzlab.run(["aggregator=krum", "attack=alie", "num_byzantine=2", "rounds=1"])
"""


def python(folder, *arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    ended = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert ended.returncode == 0, ended.stderr


@pytest.fixture
def crowded(tmp_path):
    for name, text in CLASHING.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    yield tmp_path
    assert '"x": "mine"' in next(tmp_path.glob("results/*first*/rounds.jsonl")).read_text()


@pytest.mark.parametrize("first", ["", "import clients"])
def test_a_script(first, crowded):
    (crowded / "script.py").write_text(SCRIPT.replace("FIRST", first))
    python(crowded, "script.py")


def test_the_command_and_its_workers(crowded):
    remote = "transport=grpc", "transport.spawn=1"
    python(crowded, ROOT / "main.py", "--config-dir", "conf", *THEIRS, "rounds=1", *remote)


@pytest.mark.parametrize("first", ["byzlab", "server, clients, attacks, aggregators"])
def test_with_no_clash_both_spellings_are_one_class(first, tmp_path):
    python(
        tmp_path,
        "-c",
        f"import {first}; import byzlab, server, clients, attacks, aggregators.krum\n"
        "import byzlab.aggregators.krum\n"
        "assert byzlab.aggregators.krum.Krum is aggregators.krum.Krum\n"
        "assert (byzlab.Server, byzlab.Client, byzlab.Attack, byzlab.Aggregator) == "
        "(server.Server, clients.Client, attacks.Attack, aggregators.Aggregator)",
    )
