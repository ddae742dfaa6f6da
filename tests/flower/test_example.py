"""The example's two apps, in one process."""

import json
import tomllib
from pathlib import Path

import pytest

pytest.importorskip("flwr")
from flwr.app import Context, RecordDict

from tests.flower.federation import MemoryGrid, Node

EXAMPLE = Path(__file__).parents[2] / "examples" / "flower"


@pytest.mark.parametrize(("rule", "low", "high"), [("median", 0.8, 1), ("mean", 0, 0.5)])
def test_the_poisoned_node_ruins_only_the_mean(rule, low, high, server_task, monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLE)
    from digits_app import client_app, server_app

    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())
    run_config = project["tool"]["flwr"]["app"]["config"] | {"aggregator": rule}

    def app(message, context):
        context.run_config = run_config
        context.node_config["poisoned"] = context.node_config["partition-id"] == 1
        return client_app.app(message, context)

    nodes = [Node(client) for client in range(4)]
    for node in nodes:
        node.app = app
    server_app.app(MemoryGrid(nodes), Context(1, 1, {}, RecordDict(), run_config))
    lines = capsys.readouterr().out.splitlines()
    rounds = [json.loads(line) for line in lines if line.startswith("{")]
    attacked = [row["accuracy"] for row in rounds if 1 in row["selected"]]
    assert attacked
    assert all(low <= accuracy <= high for accuracy in attacked)
