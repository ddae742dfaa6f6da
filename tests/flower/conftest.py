import os

import pytest

# Flower reads these when it is imported.
os.environ.update(FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1")


@pytest.fixture(autouse=True)
def _offline(no_network):
    """Flower's code runs only where it can reach nothing."""


@pytest.fixture
def server_task(monkeypatch):
    """The identity that Flower's runtime gives a ServerApp, without which no Message is made."""
    from flwr.supercore.task_identity import TaskIdentity

    for name in ("_task_id", "_run_id", "_node_id"):
        monkeypatch.setattr(TaskIdentity, name, 1)
