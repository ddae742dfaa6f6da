"""The example app on a real SuperLink and SuperNodes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("flwr")

ROOT = Path(__file__).parents[2]
# Only loopback is reachable, and every process inside ends with the first.
ISOLATED = [
    *("unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"),
    *("sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
]


@pytest.fixture
def isolated(tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])
    env = {**os.environ, "PATH": path, "PYTHONPATH": str(ROOT), "TMPDIR": str(tmp_path)}

    def isolated(*command):
        return subprocess.run(
            [*ISOLATED, *command], env=env, capture_output=True, text=True, timeout=1200
        )

    try:
        trial = isolated("true")
    except FileNotFoundError:
        pytest.skip("needs Linux's unshare")
    if trial.returncode:
        pytest.skip(f"cannot enter a network namespace: {trial.stderr.strip()}")
    return isolated


@pytest.mark.deployment
def test_the_example_learns_despite_a_poisoned_node(isolated):
    done = isolated(ROOT / "examples/flower/run_local.sh")
    print(done.stdout, done.stderr)
    lines = done.stdout.splitlines()
    rounds = [json.loads(line) for line in lines if line.startswith('{"round"')]
    assert (done.returncode, len(rounds)) == (0, 2)
    assert [(len(row["selected"]), row["missing"]) for row in rounds] == [(3, [])] * 2
    assert 1 in rounds[1]["selected"], "flipped labels give the highest loss"
    assert rounds[1]["accuracy"] > 0.8
    assert "Client 1 trains with {'lr': 0.1, 'batch_size': 16, 'epochs': 3}" in lines
    assert "Client 0 trains with {'lr': 0.1, 'batch_size': 8, 'epochs': 6}" in lines
