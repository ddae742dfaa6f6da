import re
import sys
from pathlib import Path

import pytest
import torch

import byzlab
from attacks import Attack, Sees
from byzlab.config.options import option_names
from byzlab.core.updates import Updates
from byzlab.errors import InputError

ROOT = Path(__file__).parents[2]
ATTACKS = [name for name in option_names("attack") if name != "none"]
SMALL = ["num_clients=8", "local.steps=3", "model=logreg"]


class Curious(Attack):
    """Returns the `View` member or the call that it is given."""

    def __init__(self, use, sees=Sees.OWN_DATA, trains=True):
        self.use, self.sees, self.trains = use, sees, trains

    def craft(self, view):
        return self.use(view)


def crafted_by(attack):
    """Rows 0 to 3 hold 1 to 4, and clients 0 and 1 attack."""
    simulation = byzlab.build([*SMALL, *scenario(a=("sign_flip", [0, 1]))])
    object.__setattr__(simulation.adversary.groups[0], "attack", attack)
    updates = Updates.of(torch.arange(1.0, 5.0)[:, None].repeat(1, 3))
    simulation.adversary.craft(1, updates)
    return updates.deltas[:, 0].tolist()


def scenario(**groups):
    overrides = ["scenario=custom"]
    for name, (attack, ids) in groups.items():
        overrides += [f"+attack@scenario.{name}={attack}", f"+scenario.{name}.ids={ids}"]
    return overrides


def test_a_scenario_resumes(resumes):
    groups = scenario(a=("mimic", [0]), b=("neurotoxin", [1]), c=("mimic", [2]))
    resumes(*SMALL, *groups, "scenario.c.warmup=3", "rounds=4", after=2)


def test_an_attack_that_is_off_changes_nothing(play):
    shared = [*SMALL, "num_byzantine=3", "rounds=5", "attack=sign_flip", "attack.size_factor=9"]
    rows, _ = play(*shared, "attack.start=2", "attack.on_rounds=1", "attack.off_rounds=2")
    assert [row["round"] for row in rows if row["attackers"]] == [2, 5]
    _, never = play(*shared, "attack.start=6")
    assert never["model_sha256"] == play(*SMALL, "rounds=5")[1]["model_sha256"]


def test_groups_see_only_honest_rows_whatever_their_order():
    def sent(first, second):
        groups = {first: ("ipm", [0]), second: ("sign_flip", [1]), "m": ("unreliable", [2])}
        simulation = byzlab.build([*SMALL, *scenario(**groups)])
        return simulation.server.run_round().updates.deltas

    deltas = sent("a", "z")
    assert torch.equal(deltas, sent("z", "a"))
    torch.testing.assert_close(deltas[0], -0.1 * deltas[2:].mean(dim=0))


def test_groups_log_under_their_own_names():
    groups = scenario(a=("alie", [0]), b=("alie", [1]))
    row = byzlab.build([*SMALL, *groups, "scenario.a.z=1", "scenario.b.z=2"]).step()
    assert row["attack"] == {"a.z": 1, "b.z": 2}


def test_only_colluders_see_each_others_rows():
    def total(view):
        return view.own.sum(dim=0)

    assert crafted_by(Curious(total)) == [1, 2, 3, 4]
    assert crafted_by(Curious(total, Sees.COLLUDERS)) == [3, 3, 3, 4]


@pytest.mark.parametrize(
    ("attack", "message"),
    [
        (Curious(lambda v: v.honest, Sees.COLLUDERS), "view.honest .* sees = Sees.ALL_UPDATES"),
        (Curious(lambda v: v.honest_ids), "view.honest_ids"),
        (Curious(lambda v: v.reduce_honest(torch.sum)), "view.reduce_honest"),
        (Curious(lambda v: v.rehearse(v.own), Sees.ALL_UPDATES), "sees = Sees.DEFENCE"),
        (Curious(lambda v: v.own, trains=False), "trains = True"),
        (Curious(lambda v: torch.zeros(2)), r"shape \[3\] or \[1, 3\], not \[2\]"),
        (Curious(lambda v: 0.0), "not float"),
    ],
)
def test_a_view_refuses_what_was_not_declared(attack, message):
    with pytest.raises(InputError, match=message):
        crafted_by(attack)


def test_an_attack_must_subclass_attack():
    with pytest.raises(InputError, match=r"must subclass attacks\.Attack"):
        byzlab.build(["+attack._target_=attacks.support.timing.Timing", "num_byzantine=1"])


def test_editing_one_attack_cannot_change_anothers_source_hash():
    package = ROOT / "attacks"
    for path in (package / "__init__.py", package / "base.py", *package.glob("support/*.py")):
        imported = re.findall(r"^from (\.+\w+)", path.read_text(), re.MULTILINE)
        beside = {f".{file.stem}" for file in package.glob("support/*.py")}
        assert imported or path.stem != "adversary"
        assert set(imported) <= {".base", "..base", ".support", *beside}, path


@pytest.mark.parametrize(("page", "logged"), [("attacks", "norm"), ("scenarios", "drift.z")])
def test_the_manuals_examples(tmp_path, play, monkeypatch, page, logged):
    monkeypatch.setattr(sys, "path", [*sys.path])
    manual = (ROOT / "docs" / f"{page}.md").read_text()
    for name, text in re.findall(r"```\w+\n# mine/(\S+)\n(.*?)```", manual, re.DOTALL):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    commands = re.findall(r"python main.py --config-dir mine (.*)", manual)
    assert commands
    for command in commands:
        rows, summary = play(*command.split(), "rounds=2", config_dir=tmp_path)
        assert summary["status"] == "finished"
        assert any(key.endswith(logged) for key in rows[-1]["attack"])


def test_the_manual_lists_every_attack():
    manual = "".join((ROOT / "docs" / f"{p}.md").read_text("utf-8") for p in ("attacks", "gossip"))
    assert [name for name in ATTACKS if f"| `{name}` |" not in manual] == []
