from math import nan
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import byzlab
from byzlab.config.components import build
from byzlab.config.composition import compose_config
from byzlab.core.run_length import RunLength
from byzlab.core.tasks import Instruction
from byzlab.instructions.base import Briefing

DEFAULT = Instruction(lr=0.1, batch_size=32)
SMALL = ["num_clients=3", "model=logreg"]
TABLE = """
defaults: [table, _self_]
default: {batch_size: 16}
clients:
  "0": {lr: 1e-2, steps: 3}
  2-3: {epochs: 2}
  4:
"""
RULES = """
from byzlab.instructions.base import Policy

def ramp(client, round, default, slope: float = 1.0):
    return {"lr": default.lr * slope * round} if client == 1 else None

def remaining(round, rounds):
    return {"steps": rounds - round}

def broken(client):
    return {"epochs": client}

class Counting(Policy):
    def instruct(self, briefing):
        self.state["calls"] = self.state.get("calls", 0) + 1
        steps = type(briefing.default)(0.1, 8, steps=self.state["calls"])
        return dict.fromkeys(briefing.ids, steps)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("config")
    (folder / "instructions").mkdir()
    (folder / "instructions" / "mine.yaml").write_text(TABLE)
    (folder / "instruction_rules.py").write_text(RULES)
    return folder


def told(overrides, rounds=(1,), sizes=(1,), default=DEFAULT, folder=None):
    """Each client's instruction in each of `rounds`, of a run of eight."""
    policy = build(compose_config(overrides.split(), folder)["instructions"], "instructions")
    probe, ids = SimpleNamespace(sizes=lambda _: np.array(sizes, float)), range(len(sizes))
    policy.check(ids)
    answers = [
        policy.instruct(Briefing(number, RunLength(8), ids, default, probe)) for number in rounds
    ]
    return [answer[client] for answer in answers for client in ids]


def test_an_entry_changes_the_tables_default_which_changes_local(folder):
    default = Instruction(0.1, 32, steps=7)
    assert told("instructions=mine", sizes=[1] * 5, default=default, folder=folder) == [
        Instruction(0.01, 16, steps=3),
        Instruction(0.1, 16, steps=7),
        Instruction(0.1, 16, epochs=2),
        Instruction(0.1, 16, epochs=2),
        Instruction(0.1, 16, steps=7),
    ]


def test_an_entry_of_a_file_can_be_overridden(folder):
    given = told("instructions=mine instructions.clients.0.lr=0.5", sizes=[1] * 5, folder=folder)
    assert given[0] == Instruction(0.5, 16, steps=3)
    with pytest.raises(byzlab.InputError, match="only if its file quotes the id"):
        told("instructions=mine +instructions.clients.4.lr=0.5", sizes=[1] * 5, folder=folder)


@pytest.mark.parametrize(
    ("overrides", "scales"),
    [
        ("instructions=step_decay", [1, 1, 1, 1, 0.5, 0.5, 0.25, 0.25]),
        ("instructions=step_decay instructions.at=[2,7]", [1, *[0.5] * 5, 0.25, 0.25]),
        ("instructions=step_decay instructions.at=8", [*[1] * 7, 0.5]),
        (
            "instructions=step_decay instructions.every=3 instructions.factor=0.1",
            [1, 1, 1, 0.1, 0.1, 0.1, 0.01, 0.01],
        ),
    ],
)
def test_step_decay(overrides, scales):
    assert [i.lr / 0.1 for i in told(overrides, range(1, 9))] == pytest.approx(scales)


def test_cosine_follows_torchs_schedule_and_then_stays_down():
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=8, eta_min=0.02)
    expected = []
    for _ in range(8):
        expected += schedule.get_last_lr()
        optimizer.step()
        schedule.step()
    given = told("instructions=cosine instructions.final=0.2", range(1, 11))
    assert [i.lr for i in given] == pytest.approx([*expected, 0.02, 0.02])


def test_a_schedule_scales_a_tables_rates(folder):
    overrides = "instructions=step_decay +instructions@instructions.base=mine"
    given = told(overrides, [5], sizes=[1] * 5, folder=folder)
    assert given[:2] == [Instruction(0.005, 16, steps=3), Instruction(0.05, 16)]


def test_a_schedule_checkpoints_its_base(folder, resumes):
    base = "instructions.base={_target_:instruction_rules.Counting}"
    resumes(*SMALL, "instructions=cosine", base, "rounds=4", after=2, config_dir=folder)


@pytest.mark.parametrize(
    ("overrides", "steps", "field", "expected"),
    [
        ("", None, "batch_size", [3, 16, 32, 64, 320, 32]),
        ("instructions.scale=lr instructions.power=-1", None, "lr", [1, 0.2, 0.1, 0.05, 0.01, 0.1]),
        ("instructions.scale=work instructions.limit=4", None, "epochs", [1, 1, 1, 2, 4, 1]),
        ("instructions.scale=work instructions.reference=50", 4, "steps", [1, 4, 8, 16, 40, 4]),
    ],
)
def test_by_size(overrides, steps, field, expected):
    sizes, default = [1, 50, 100, 200, 1e300, nan], Instruction(0.1, 32, steps=steps)
    given = told(f"instructions=by_size {overrides}", sizes=sizes, default=default)
    assert [getattr(i, field) for i in given] == pytest.approx(expected)


def test_a_function_gets_what_it_names(folder):
    overrides = (
        "instructions=callable instructions.function._target_=instruction_rules.ramp "
        "+instructions.function.slope=2"
    )
    given = told(overrides, [1, 3], sizes=[1, 1], folder=folder)
    assert [i.lr for i in given] == pytest.approx([0.1, 0.2, 0.1, 0.6])
    overrides = "instructions=callable instructions.function._target_=instruction_rules.remaining"
    assert [i.steps for i in told(overrides, [1, 3], folder=folder)] == [7, 5]


def test_a_functions_answer_is_checked(folder):
    overrides = "instructions=callable instructions.function._target_=instruction_rules.broken"
    with pytest.raises(byzlab.InputError, match=r"client=0, round=1\).epochs should be greater"):
        told(overrides, folder=folder)


def test_an_edited_table_is_a_new_run_and_a_function_is_hashed(run, tmp_path, folder):
    (tmp_path / "instructions").mkdir()
    paths = set()
    for rate in ("1e-2", "0.01", "0.02"):
        (tmp_path / "instructions" / "mine.yaml").write_text(TABLE.replace("1e-2", rate))
        paths.add(run("instructions=mine", "rounds=1", config_dir=tmp_path).path)
    assert len(paths) == 2

    hashes = set()
    for name in ("rule_before", "rule_after"):
        (tmp_path / f"{name}.py").write_text(f"def rule():\n    return {{'steps': {len(name)}}}")
        overrides = "instructions=callable", f"instructions.function._target_={name}.rule"
        result = run(*overrides, "rounds=1", config_dir=tmp_path)
        hashes.add(result.summary["sources"]["instructions"])
    assert len(hashes) == 2


@pytest.mark.parametrize("engine", ["compiled", "batched", "loop"])
@pytest.mark.parametrize("setting", ["lr=0.01", "batch_size=100", "epochs=2", "steps=3"])
def test_an_override_is_honoured_and_leaves_the_other_clients_alone(engine, setting):
    def deltas(*overrides):
        simulation = byzlab.build([*SMALL, f"engine={engine}", "local.momentum=0.5", *overrides])
        return simulation.server.run_round().updates.deltas

    plain, for_all = deltas(), deltas(f"local.{setting}")
    for_one = deltas("instructions=table", f"+instructions.clients.0.{setting}")
    assert (for_one[0] - plain[0]).abs().max() > 1e-2
    torch.testing.assert_close(for_one[0], for_all[0], atol=1e-6, rtol=0)
    torch.testing.assert_close(for_one[1:], plain[1:], atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("table +instructions.clients.3.lr=1", "no client has the id 3; they run from 0 to 2"),
        ("table +instructions.clients={1-99999999999:{lr:1}}", "no client has the id 3"),
        ("table +instructions.clients.first.lr=1", "'first' is neither an id nor a range"),
        ("table +instructions.clients={2-1:{lr:1}}", "'2-1' is neither"),
        ("table +instructions.clients={0-1:{lr:1},1:{lr:2}}", "two entries"),
        ("table +instructions.clients.0.epoch=1", "did you mean 'instructions.clients.0.epochs'"),
        ("table +instructions.clients.0.lr=-1", "clients.0.lr should be greater than or equal"),
        ("table +instructions.clients.0=0.1", "should be a dictionary"),
        ("table +instructions.default={epochs:1,steps:2}", "epochs or steps, not both"),
        ("step_decay instructions.at=[2] instructions.every=2", "not both"),
        ("cosine +instructions@instructions.base=table +instructions.base.clients.5.lr=1", "id 5"),
        ("callable", "instructions.function._target_ has no default"),
    ],
)
def test_bad_settings_fail_before_training(overrides, message):
    with pytest.raises(byzlab.InputError, match=message):
        byzlab.build([*SMALL, *f"instructions={overrides}".split()])
