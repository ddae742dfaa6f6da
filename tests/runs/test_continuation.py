import shlex
import sys

import pytest

import byzlab
from byzlab import InputError
from byzlab.report.commands import command_of
from byzlab.runs.simulation import Simulation

STATEFUL = (
    *("aggregator=centered_clipping", "attack=mimic", "num_byzantine=4", "server=fedadam"),
    *("local.momentum=0.9", "local.keep_state=true", "eval_every=3", "per_round=15"),
)


@pytest.fixture
def played(monkeypatch):
    """The numbers of the rounds that are played from here on."""
    numbers, row_for = [], Simulation._row_for

    def noted(self, report, has_moved):
        numbers.append(report.round)
        return row_for(self, report, has_moved)

    monkeypatch.setattr(Simulation, "_row_for", noted)
    return numbers


def log_of(result):
    return (result.path / "rounds.jsonl").read_bytes().splitlines()


def same(one, other):
    is_same = one.summary["model_sha256"] == other.summary["model_sha256"]
    return is_same and log_of(one) == log_of(other) and one.path.name == other.path.name


@pytest.mark.parametrize(
    "given",
    [
        STATEFUL,
        ("instructions=step_decay", "instructions.every=2"),
        ("schedule=asynchronous", "per_round=8"),
        ("attack=backdoor", "num_byzantine=4", "success.unpoisoned=true"),
    ],
)
def test_a_continued_run_is_the_unbroken_one(run, played, tmp_path, given):
    short = run(*given, "rounds=4")
    before = log_of(short)
    played.clear()
    longer = byzlab.resume(short.path, ["rounds=7"])
    assert played == [4, 5, 6, 7]
    assert same(longer, run(*given, "rounds=7", f"results_dir={tmp_path / 'apart'}"))
    assert log_of(short) == before and "length_changed" not in longer.summary
    assert run(*given, "rounds=7").reused and byzlab.resume(short.path, ["rounds=7"]).reused


@pytest.mark.parametrize("megabytes", [0, 0.001])
def test_state_beyond_the_limit_is_not_kept_and_the_rounds_are_played_again(
    run, played, tmp_path, megabytes
):
    short = run(*STATEFUL, "rounds=2", f"continuation_mb={megabytes}")
    assert not (short.path / "continuation.npz").exists()
    longer = byzlab.resume(short.path, ["rounds=3"])
    assert played == [1, 2, 1, 2, 3]
    assert same(longer, run(*STATEFUL, "rounds=3", f"results_dir={tmp_path / 'apart'}"))


@pytest.mark.parametrize(
    ("given", "reader"),
    [
        (["instructions=cosine"], "the instructions"),
        (["attack=planner", "attack.sees=own_data", "num_byzantine=4"], "the attack"),
    ],
)
def test_what_depends_on_the_length_is_named(run, tmp_path, caplog, given, reader):
    short = run(*given, "rounds=3")
    longer = byzlab.resume(short.path, ["rounds=5"])
    assert f"unbroken run of 5 rounds, since {reader} first planned for 3 rounds" in caplog.text
    assert log_of(longer)[:3] == log_of(short)
    unbroken = run(*given, "rounds=5")
    assert not unbroken.reused and log_of(unbroken) != log_of(longer)
    longest = byzlab.resume(longer.path, ["rounds=6"])
    assert log_of(longest)[:5] == log_of(longer)
    command = shlex.split(command_of(longest.config))[1:]
    assert same(longest, run(*command, f"results_dir={tmp_path / 'apart'}"))


def test_after_an_edit_it_does_not_pass_for_a_run_of_the_new_code(run, tmp_path, monkeypatch):
    def rule(scale):
        (tmp_path / "scaled.py").write_text(f"def rule(x): return x.mean(0) * {scale}")
        sys.modules.pop("scaled", None)

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "aggregator").mkdir()
    (tmp_path / "aggregator" / "scaled.yaml").write_text("_target_: scaled.rule")
    rule(1)
    short = run("aggregator=scaled", "rounds=3", config_dir=tmp_path)
    rule(0.5)
    longer = byzlab.resume(short.path, ["rounds=5"])
    assert longer.summary["code_changed"] and log_of(longer)[:2] == log_of(short)[:2]
    assert not run("aggregator=scaled", "rounds=5", config_dir=tmp_path).reused
    sys.modules.pop("scaled")


@pytest.mark.slow
def test_a_private_run_keeps_no_state_and_cannot_outspend_its_target(run):
    short = run("aggregator=dp_fedavg", "aggregator.epsilon=8", "rounds=2")
    assert not (short.path / "continuation.npz").exists()
    with pytest.raises(InputError, match="spent its whole epsilon in the first 2 rounds"):
        byzlab.resume(short.path, ["rounds=4"])


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["rounds=1"], "2 or more"),
        (["rounds=many"], "2 or more"),
        (["rounds=3", "local.lr=1"], "local.lr can't change"),
        ("rounds=3", "must be a list"),
    ],
)
def test_only_the_length_can_change(run, overrides, cause):
    with pytest.raises(InputError, match=cause):
        byzlab.resume(run("rounds=2").path, overrides)
