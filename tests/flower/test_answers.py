import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("flwr")
from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from byzlab import InputError
from byzlab.flower import answer_queries

FRESH_NODE = """
import sys
import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.supercore.task_identity import TaskIdentity
from byzlab.flower import answer_queries

TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
app = ClientApp()
answer_queries(app, lambda context: np.int64(7), lambda state, *_: state["0"].sum())
content = RecordDict({"arrays": ArrayRecord([np.ones(3)]), "config": ConfigRecord()})
for query in ("query.size", "query.loss"):
    reply = app(Message(content, 2, query), Context(1, 2, {}, RecordDict(), {}))
    print(*reply.content["metrics"].values(), "torch" in sys.modules)
"""


def test_a_fresh_process_imports_torch_only_for_a_loss():
    command, root = [sys.executable, "-c", FRESH_NODE], Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=300)
    assert done.stdout.splitlines() == ["7.0 False", "3.0 True"], done.stderr


@pytest.mark.parametrize(
    ("query", "remedy"),
    [("client_id", "--node-config"), ("size", "pass size="), ("loss", "pass loss=")],
)
def test_a_node_that_cannot_answer_says_what_it_lacks(query, remedy, server_task):
    app = ClientApp()
    answer_queries(app)
    with pytest.raises(InputError, match=remedy):
        app(Message(RecordDict(), 2, f"query.{query}"), Context(1, 2, {}, RecordDict(), {}))
