import os
import socket

import pytest

from byzlab.config.composition import compose_config
from byzlab.runs.assembly import assemble
from byzlab.runs.runner import execute


@pytest.fixture(autouse=True)
def _offline(tmp_path, monkeypatch):
    """The libraries are imported only after this."""
    if any(name != "lo" for _, name in socket.if_nameindex()) and _has_routes():
        pytest.skip("needs a machine without a network: run `make test-trackers`")
    for name in [name for name in os.environ if name.startswith(("WANDB_", "MLFLOW_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for kind in ("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{kind}", str(tmp_path))
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'mlflow.db'}")
    monkeypatch.chdir(tmp_path)


def _has_routes():
    """A new network namespace may list tunnel devices, but has no route at all."""
    try:
        with open("/proc/net/route") as four, open("/proc/net/ipv6_route") as six:  # noqa: PTH123
            return len(four.readlines()) > 1 or any(line.split()[-1] != "lo" for line in six)
    except OSError:
        return True


@pytest.fixture
def play(tmp_path):
    """Four rounds, with a checkpoint after each, and `observe` called before that is saved."""

    def play(*overrides, observe=lambda row: None):
        given = ["rounds=4", "checkpoint_seconds=0", f"results_dir={tmp_path / 'results'}"]
        return execute(assemble(compose_config([*given, *overrides])), [observe])

    return play


@pytest.fixture
def interrupt(play):
    """Stop after round 3 is logged, with the checkpoint of round 2."""

    def stop(row):
        if row["round"] == 3:
            raise KeyboardInterrupt

    def interrupt(*overrides):
        with pytest.raises(KeyboardInterrupt):
            play(*overrides, observe=stop)

    return interrupt
