"""A slip of a few zeros is refused in a line, under a cap on memory and time."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import byzlab

pytestmark = pytest.mark.slow

ZEROS = "1000000000"
SLIPS = {
    f"local.steps={ZEROS}": "local.steps = 1,000,000,000 is past the limit of 100,000",
    f"local.epochs={ZEROS}": "limit of 10,000",
    f"finetune.steps={ZEROS}": "limit of 100,000",
    f"rounds={ZEROS}": "limit of 1,000,000",
    f"num_clients={ZEROS}": "limit of 1,000,000",
    f"aggregator=geometric_median aggregator.iterations={ZEROS}": "limit of 100,000",
    f"instructions=table +instructions.default.steps={ZEROS}": "limit of 100,000",
    "local.steps=100000 num_clients=1000": "100,000,000 batches",
    "model.hidden=[20000,20000]": "a model of 1.61 GB or more, the run needs about 33.7 GB",
    f"model.hidden=[{ZEROS}]": "too large for memory",
    f"model.hidden=[{ZEROS * 3}]": "too large for memory",
    "-m seed=range(1000000)": "20,000 cells",
    f"-m seed=shuffle(range({ZEROS}))": "20,000 cells",
    "-m seed=range(1000) rounds=range(1,1000)": "20,000 cells",
    "-m experiment=demo seed=range(2000)": "20,000 cells",
    "model.hidden=" + "[" * 5000 + "]" * 5000: "nested more than 32",
}
# One process for all, since most of each one's time would go to importing torch.
CAPPED = """
import contextlib, io, json, resource, sys, time
import byzlab.runs.api
import byzlab
from byzlab.cli.main import main

resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
for arguments in json.load(sys.stdin):
    sys.argv, started = ["byzlab", *arguments.split()], time.process_time()
    with contextlib.redirect_stderr(io.StringIO()) as err:
        try:
            main()
        except SystemExit as stop:
            status = stop.code
    print(json.dumps([status, err.getvalue(), time.process_time() - started]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_slips_are_refused_quickly(tmp_path):
    ended = subprocess.run(
        [sys.executable, "-c", CAPPED],
        input=json.dumps(list(SLIPS)),
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert ended.returncode == 0, ended.stderr[-2000:]
    for message, line in zip(SLIPS.values(), ended.stdout.splitlines(), strict=True):
        status, err, seconds = json.loads(line)
        assert (status, err.count("\n")) == (2, 1) and message in err, err
        assert seconds < 10, message
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "given",
    [
        "attack=mpaf num_fake=999981",
        "aggregator=crfl aggregator.vote.copies=1000000000",
        "aggregator=deepsight aggregator.samples=1000000000",
        "attack=a3fl num_byzantine=2 attack.trigger.unlearning_steps=1000000000",
    ],
)
def test_a_count_past_its_limit_is_refused(given):
    with pytest.raises(byzlab.InputError, match="past the limit"):
        byzlab.build(given.split())
