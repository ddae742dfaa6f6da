"""The catalogue reads source text. These tests hold it to what the imported code does."""

import subprocess
import sys
from pathlib import Path

import pytest

import byzlab
from byzlab.cli.catalogue import options_of
from byzlab.config.components import build, resolve
from byzlab.config.composition import compose_config
from byzlab.config.options import option_node


def conditions_of(group, folder=None):
    return {option.name: option.conditions for option in options_of(group, folder)}


def needs_of(node):
    stage, needs = build(node, ""), []
    stage.require = lambda holds, inequality, n, f: needs.append(inequality)
    stage.check(20, 1)
    needs = [need.partition(" = ")[0] for need in needs if "None" not in need]
    needs += [f"{stage.root_size} root samples"] * bool(stage.root_size)
    return f"needs {', '.join(dict.fromkeys(needs))}" if needs else ""


def test_each_rule_needs_what_is_listed():
    listed = conditions_of("aggregator")
    assert listed == {name: needs_of(option_node("aggregator", name)) for name in listed}


def test_each_attack_sees_what_is_listed():
    for name, listed in conditions_of("attack").items():
        if "defaults" in (node := option_node("attack", name)):
            node = compose_config([f"attack={name}"])["attack"]
        parts = [p for p in (node, *node.values()) if isinstance(p, dict) and "_target_" in p]
        levels = [resolve(part["_target_"]).sees for part in parts]
        assert listed == (f"sees {max(levels).name.lower().replace('_', ' ')}" if levels else "")


@pytest.mark.parametrize("group", ["aggregator", "attack", "experiment"])
def test_no_two_options_read_alike(group):
    purposes = [option.purpose for option in options_of(group)]
    assert all(purposes) and len(set(purposes)) == len(purposes)


def test_a_users_option_is_described_and_a_broken_one_hides_no_other(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "aggregator").mkdir()
    sources = {
        "heir": "import aggregators.bulyan as b\nclass Rule(b.Bulyan):\n 'Mine.'\n root_size = 7",
        "plain": "import byzlab\nclass Rule(byzlab.Aggregator):\n 'Plain.'",
        "broken": "class Rule(",
        "script": "raise SystemExit('usage')",
    }
    for name in (*sources, "absent"):
        (tmp_path / "aggregator" / f"{name}.yaml").write_text(f"_target_: lab_{name}.Rule")
    for name, source in sources.items():
        (tmp_path / f"lab_{name}.py").write_text(source)
    options = {option.name: option[1:] for option in options_of("aggregator", tmp_path)}
    assert options["heir"] == ("Mine", "", "needs n >= 4f + 3, 7 root samples")
    assert options["plain"] == ("Plain", "", "")
    assert "lab_broken.py, line 1" in options["broken"][0]
    assert "lab_absent" in options["absent"][0] and "usage" in options["script"][0]


@pytest.mark.slow
def test_show_and_the_list_of_groups_import_no_torch(tmp_path):
    run = byzlab.run(["rounds=1", f"results_dir={tmp_path}", "progress=false"])
    commands = [["list"], ["show", str(run.path)]]
    program = f"""
import sys
from byzlab.cli.main import main
for sys.argv[1:] in {commands}:
    main()
assert not {{"torch", "numba", "pandas", "matplotlib"}} & set(sys.modules)
"""
    root = Path(byzlab.__file__).parents[1]
    subprocess.run([sys.executable, "-c", program], cwd=root, check=True, stdout=subprocess.DEVNULL)
