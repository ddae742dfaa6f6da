"""Whatever decides a result is part of its identity, and a resumed run is the unbroken one."""

import shlex
import signal
import sys
from argparse import Namespace

import pandas as pd
import pytest

import byzlab
from byzlab.report.commands import command_of
from byzlab.runs.runner import Pause, execute

RULE = """\
import importlib, os, signal, threading
import numpy as np
import byzlab

{top}

class Mine(byzlab.Aggregator):
    def __init__(self, path="none"):
        self.path = path
        {init}

    def aggregate(self, updates, context):
        {step}
        return float({factor}) * updates.deltas.mean(dim=0)
"""


@pytest.fixture
def rule(lab, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def rule(factor, top="", init="", step=""):
        (lab / "my_rule.py").write_text(RULE.format(factor=factor, top=top, init=init, step=step))
        return lambda *more: run(
            "aggregator=mine", "model=logreg", "rounds=1", *more, config_dir=lab
        )

    return rule


def assert_follows(again, change):
    """A repeat is reused, a change is not, and changing back finds the first result."""
    results = []
    for value in (1, 1, 0, 1):
        change(value)
        results.append(again())
    assert [result.reused for result in results] == [False, True, False, True]
    assert [result.summary["rounds_idle"] for result in results] == [0, 0, 1, 0]


@pytest.mark.parametrize(
    "factor", ["open(self.path).read()", "open('factor.txt').read()", "np.loadtxt('factor.txt')"]
)
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_file_that_the_rule_reads(factor, rule, tmp_path):
    again, named = rule(factor), ["+aggregator.path=factor.txt"] * ("self" in factor)
    assert_follows(lambda: again(*named), lambda v: (tmp_path / "factor.txt").write_text(f"{v}"))


@pytest.mark.parametrize("factor", ["os.environ['FACTOR']", "os.getenv('factor'.upper())"])
def test_an_environment_variable(factor, rule, monkeypatch):
    assert_follows(rule(factor), lambda v: monkeypatch.setenv("FACTOR", f"{v}"))


def test_a_file_that_a_library_opens_by_itself(rule, tmp_path):
    pytest.importorskip("pyarrow")
    again = rule("pd.read_parquet('factor.parquet').a[0]", top="import pandas as pd")
    assert_follows(again, lambda v: pd.DataFrame({"a": [v]}).to_parquet("factor.parquet"))


def test_a_module_that_is_imported_by_name(rule, lab):
    def change(value):
        (lab / "my_inner.py").write_text(f"FACTOR = {value}" + " " * value)
        sys.modules.pop("my_inner", None)

    assert_follows(rule("importlib.import_module('my_' + 'inner').FACTOR"), change)


def test_a_scripts_arguments(run, monkeypatch):
    script = RULE.format(top="", init="", step="", factor="args.factor")
    monkeypatch.setitem(sys.modules, "__main__", main := type(sys)("__main__"))
    exec(script, vars(main))
    assert_follows(
        lambda: run("aggregator._target_=__main__.Mine", "~aggregator.weighting", "rounds=1"),
        lambda value: setattr(main, "args", Namespace(factor=value)),
    )


@pytest.mark.slow
def test_a_librarys_version(rule, command, lab, tmp_path, monkeypatch):
    rule("steady.FACTOR", top="import steady")
    for version in (1, 0):
        site = tmp_path / f"{version}" / "site-packages"
        (about := site / f"steady-{version}.dist-info").mkdir(parents=True)
        (about / "METADATA").write_text(f"Name: steady\nVersion: {version}\n")
        (site / "steady.py").write_text(f"FACTOR = {version}")
        monkeypatch.setenv("PYTHONPATH", str(site))
        ended = command("--config-dir", str(lab), "aggregator=mine", "rounds=1")
        assert ended.returncode == 0 and ("did not move" in ended.stderr) == (version == 0)


def test_state_that_an_earlier_run_left_is_marked_and_never_reused(rule):
    again = rule("len(seen)", top="seen = {}", step="seen[len(seen)] = 1")
    assert not again().summary.get("state_left_over")
    assert again("seed=1").summary["state_left_over"] and not again("seed=1").reused


STOP = "context.round == 2 and os.environ.get('STOP') and signal.raise_signal(signal.SIGINT)"


@pytest.mark.parametrize(
    ("init", "step", "factor"),
    [
        ("self.count = 0", "self.count += 1", "1 / self.count"),
        ("pass", "self.seen = [*getattr(self, 'seen', []), 1]", "1 / len(self.seen)"),
        ("self.rng = np.random.default_rng(0)", "pass", "self.rng.random()"),
        ("self.steps = iter(range(1, 9))", "pass", "1 / next(self.steps)"),
    ],
)
def test_state_outside_self_state_resumes_to_the_same_bits(init, step, factor, rule, monkeypatch):
    again = rule(factor, init=init, step=f"{STOP}; {step}")
    whole = again("rounds=4", "results_dir=whole")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setenv("STOP", "1")
        again("rounds=4")
    signal.signal(signal.SIGINT, before)
    assert again("rounds=4").summary["model_sha256"] == whole.summary["model_sha256"]


@pytest.mark.parametrize("how", ["paused", "continued"])
def test_a_file_that_the_rule_wrote_before_a_stop_is_no_input(how, rule, lab, tmp_path):
    def pause(row):
        if row["round"] == 2:
            raise Pause

    again = rule("1", step="context.round == 1 and np.savetxt('notes.txt', [1])")
    shorter = again("rounds=2")
    if how == "paused":
        given = "aggregator=mine", "model=logreg", "rounds=3", f"results_dir={shorter.path.parent}"
        with pytest.raises(Pause):
            execute(byzlab.build(given, lab), [pause])
        assert not again("rounds=3").reused
    else:
        byzlab.resume(shorter.path, ["rounds=3"], config_dir=lab)
    (tmp_path / "notes.txt").write_text("another run's")
    assert again("rounds=3").reused


def test_a_replay_command_keeps_text_as_text(rule, lab):
    first = rule("1")(r"+aggregator.path='x \${rounds}'")
    words = [word for word in shlex.split(command_of(first.config)) if "=" in word]
    assert byzlab.build(words, lab).config["aggregator"]["path"] == "x ${rounds}"
