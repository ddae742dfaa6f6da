import json
import sys
from pathlib import Path

import pytest

from byzlab.store.folder import RunFolder

BLOCK, HEADER = 32768, 7


@pytest.fixture(autouse=True)
def _new_session():
    yield
    if "wandb" in sys.modules:
        sys.modules["wandb"].teardown()


def records(path):
    """An offline run is a LevelDB log of protocol buffers, behind a header of its own."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, at, pieces = path.read_bytes(), HEADER, b""
    while at + HEADER <= len(content):
        if BLOCK - at % BLOCK < HEADER:
            at += BLOCK - at % BLOCK
            continue
        size, kind = int.from_bytes(content[at + 4 : at + 6], "little"), content[at + 6]
        pieces, at = pieces + content[at + HEADER : at + HEADER + size], at + HEADER + size
        if kind in (1, 4):  # a whole record, or the last piece of one
            yield Record.FromString(pieces)
            pieces = b""


def stored(kind):
    files = sorted(Path("wandb").glob("offline-run-*/*.wandb"), key=lambda p: p.stat().st_mtime_ns)
    return [getattr(r, kind) for file in files for r in records(file) if r.HasField(kind)]


def values(items):
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


def curve():
    return [(row["_step"], row["accuracy"]) for row in (values(h.item) for h in stored("history"))]


def logged(path):
    return [(row["round"], row["accuracy"]) for row in RunFolder(path).read_rounds()]


def test_each_round_arrives_and_changes_nothing(play):
    result = play("wandb=true")
    assert curve() == logged(result.path)
    run = stored("run")[0]
    assert (run.project, run.display_name) == ("byzlab", result.path.name)
    assert values(run.config.update)["aggregator"]["name"] == "mean"
    summary = {k: v for record in stored("summary") for k, v in values(record.update).items()}
    assert (summary["status"], summary["rounds"]) == ("finished", 4)
    plain = play("results_dir=plain")
    assert plain.path.name == result.path.name
    assert plain.summary["rounds_sha256"] == result.summary["rounds_sha256"]


def test_a_resumed_run_continues_its_run(play, interrupt):
    interrupt("wandb=true")
    assert [step for step, _ in curve()] == [1, 2, 3]
    result = play("wandb=true")
    assert curve() == logged(result.path)
    assert len({run.run_id for run in stored("run")}) == 1
    assert [end.exit_code for end in stored("exit")] == [1, 0]


def test_a_stored_run_is_sent_once_to_the_project_that_is_named(play, monkeypatch):
    monkeypatch.setenv("WANDB_PROJECT", "paper")
    result = play()
    assert play("wandb=true").reused and play("wandb=true").reused
    assert curve() == logged(result.path)
    assert {run.project for run in stored("run")} == {"paper"}


def test_a_scripts_own_run_goes_on(play):
    import wandb

    with wandb.init() as own:
        play("wandb=true")
        assert wandb.run is own
        own.log({"mine": 1})
    assert sum("mine" in values(row.item) for row in stored("history")) == 1
