import os

import pytest

from byzlab.config.composition import compose_config
from byzlab.runs.assembly import assemble
from byzlab.runs.runner import execute


@pytest.fixture(autouse=True)
def _offline(no_network, tmp_path, monkeypatch):
    """The libraries are imported only after this."""
    for name in [name for name in os.environ if name.startswith(("WANDB_", "MLFLOW_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for kind in ("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{kind}", str(tmp_path))
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'mlflow.db'}")
    monkeypatch.chdir(tmp_path)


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
