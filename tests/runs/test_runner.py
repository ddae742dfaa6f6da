import json
import os
import signal
import time
from collections import deque

import numpy as np
import pytest
import torch
import yaml

import byzlab
from byzlab.core.archive import read_archive, write_archive
from byzlab.runs.runner import execute

STATEFUL = ("aggregator=centered_clipping", "attack=alie", "num_byzantine=4", "model=logreg")

# Kills its own process at the first fsync of the named file from round 3 on.
KILLER = """\
import os, signal
from aggregators.centered_clipping import CenteredClipping

class Mine(CenteredClipping):
    def aggregate(self, updates, context):
        if context.round == 3 and "KILL_AT" in os.environ:
            import byzlab.core.files as files
            flush = files.flush_to_disk

            def flush_or_die(file):
                if os.environ["KILL_AT"] in file.name:
                    file.truncate(file.tell() // 2)
                    os.kill(os.getpid(), signal.SIGKILL)
                flush(file)

            files.flush_to_disk = flush_or_die
        return super().aggregate(updates, context)
"""


def log(folder):
    return (folder / "rounds.jsonl").read_text()


def wait_for_rounds(tmp_path, count, process):
    while not any(log(p.parent).count("\n") >= count for p in tmp_path.glob("results/*/rounds.*")):
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)


@pytest.fixture
def simulation(tmp_path):
    return lambda *more: byzlab.build([*STATEFUL, f"results_dir={tmp_path / 'results'}", *more])


@pytest.mark.parametrize("moment", ["checkpoint.npz", "summary.json"])
@pytest.mark.slow
def test_a_kill_while_writing_resumes_to_the_same_bits(
    lab, run, command, monkeypatch, tmp_path, moment, caplog
):
    (lab / "my_rule.py").write_text(KILLER)
    overrides = (*STATEFUL[1:], "aggregator=mine", "rounds=5", "checkpoint_seconds=0")
    with monkeypatch.context() as patch:
        patch.setenv("KILL_AT", moment)
        assert command("--config-dir", str(lab), *overrides).returncode == -signal.SIGKILL
    caplog.set_level("INFO", "byzlab")
    resumed = run(*overrides, config_dir=lab)
    unbroken = run(*overrides, f"results_dir={tmp_path / 'unbroken'}", config_dir=lab)
    assert f"at round {3 if moment == 'checkpoint.npz' else 6}" in caplog.text
    assert resumed.summary["model_sha256"] == unbroken.summary["model_sha256"]
    assert log(resumed.path) == log(unbroken.path)
    assert {p.name for p in resumed.path.iterdir()} == {p.name for p in unbroken.path.iterdir()}


@pytest.mark.slow
def test_a_second_process_waits_and_takes_over_from_a_killed_one(run, start_command, tmp_path):
    overrides = (*STATEFUL, "rounds=100", "checkpoint_seconds=0")
    first = start_command(*overrides)
    wait_for_rounds(tmp_path, 3, first)
    first.send_signal(signal.SIGSTOP)
    second = start_command(*overrides)
    try:
        assert "waiting for another process" in second.stderr.readline()
    finally:
        first.kill()
        first.communicate()
    assert "resuming" in second.communicate()[1]
    resumed, unbroken = run(*overrides), run(*overrides[:-1], f"results_dir={tmp_path / 'whole'}")
    assert resumed.reused
    assert resumed.summary["model_sha256"] == unbroken.summary["model_sha256"]
    assert log(resumed.path) == log(unbroken.path)


def test_ctrl_c_checkpoints_at_the_end_of_the_round(simulation, request):
    # A test run started in the background inherits a SIGINT that is ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    def interrupt(row):
        if row["round"] == 2:
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        execute(simulation("rounds=4"), [interrupt])
    played = []
    execute(simulation("rounds=4"), [lambda row: played.append(row["round"])])
    assert played == [3, 4]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_an_error_is_recorded_and_the_run_is_tried_again(simulation, tmp_path):
    with pytest.raises(ZeroDivisionError):
        execute(simulation("rounds=2"), [lambda row: 1 / 0])
    (folder,) = (tmp_path / "results").iterdir()
    summary = json.loads((folder / "summary.json").read_text())
    assert (summary["status"], summary["error"]) == (
        "failed",
        "ZeroDivisionError: division by zero",
    )
    assert "1 / 0" in (folder / "traceback.txt").read_text()
    assert execute(simulation("rounds=2")).summary["status"] == "finished"
    assert log(folder).count("\n") == 2
    assert not (folder / "traceback.txt").exists()


def test_only_settings_that_affect_results_name_the_folder(run):
    first = run("rounds=1", "server.lr=1")
    asked = float((first.path / "requested.txt").read_text())
    again = run("rounds=1", "server.lr=1.0", "checkpoint_seconds=5")
    assert again.reused
    assert float((first.path / "requested.txt").read_text()) > asked
    assert run("rounds=1", "server.lr=0.5").path != first.path


def test_a_stored_run_joins_the_experiment_that_asks_for_it(run):
    run("rounds=1")
    run("rounds=1", "+experiment={name:mine}")
    config = yaml.safe_load((run("rounds=1").path / "config.yaml").read_text())
    assert config["experiment"] == {"name": "mine"}


def scalars(folder, tag):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(folder / "tensorboard"), purge_orphaned_data=False).Reload()
    return [(event.step, event.value) for event in events.Scalars(tag)]


def test_tensorboard_holds_each_round_once_after_a_resume(simulation):
    overrides = ("rounds=3", "tensorboard=true", "checkpoint_seconds=0")
    with pytest.raises(ZeroDivisionError):
        execute(simulation(*overrides), [lambda row: 1 / (row["round"] - 2)])
    folder = execute(simulation(*overrides)).path
    rows = map(json.loads, log(folder).splitlines())
    expected = [(row["round"], pytest.approx(row["accuracy"])) for row in rows]
    assert scalars(folder, "accuracy") == expected


def test_tensorboard_is_written_for_a_stored_run(run):
    run("rounds=2")
    stored = run("rounds=2", "tensorboard=true")
    assert stored.reused
    assert [step for step, _ in scalars(stored.path, "loss")] == [1, 2]


def test_an_archive_keeps_types(tmp_path):
    plain = {1: (2, {3}), "window": deque([0.5, None], 3), "n": np.int64(4), "inf": float("inf")}
    with (tmp_path / "state.npz").open("wb") as file:
        write_archive(file, plain | {"tensor": torch.arange(3, dtype=torch.int16)})
    state = read_archive(tmp_path / "state.npz")
    torch.testing.assert_close(state.pop("tensor"), torch.tensor([0, 1, 2], dtype=torch.int16))
    assert repr(state) == repr(plain)


def test_an_archive_names_what_it_cannot_hold(tmp_path):
    with (tmp_path / "a").open("wb") as file, pytest.raises(byzlab.InputError, match="'rule'"):
        write_archive(file, {"rule": object()})
