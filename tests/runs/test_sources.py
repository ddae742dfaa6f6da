import ast
import importlib
import os
import sys
import types
from pathlib import Path

import pytest

from byzlab.config.composition import compose_config
from byzlab.core import idle_threads
from byzlab.store import sources
from byzlab.store.identity import identify
from byzlab.store.loaded_code import was_loaded_from
from byzlab.store.sources import source_hashes

RULE = '''\
from aggregators import Aggregator
from my_maths import shrink

SCALE = 1.0


class Mine(Aggregator):
    """A rule."""

    damping = 1.0

    def __init__(self, tau=1.0):
        self.tau = tau

    def aggregate(self, updates, context):
        from my_package.late import LATE

        return shrink(updates.deltas.mean(0)) * SCALE * self.damping * self.tau * LATE
'''

EDITS = [
    ("mean(0)", "sum(0)"),
    ("SCALE = 1.0", "SCALE = 0.5"),
    ("damping = 1.0", "damping = 0.5"),
    ("tau=1.0", "tau=0.5"),
]


def edit(path, old, new):
    assert old in path.read_text()
    later = path.stat().st_mtime + 1
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, (later, later))


def rule_hash(target="my_rule.Mine"):
    return source_hashes({"wiring": {}, "aggregator": {"_target_": target}})["aggregator"]


def after_restart():
    for name in [name for name in sys.modules if name.startswith("my_")]:
        del sys.modules[name]
    return rule_hash()


@pytest.fixture
def lab(lab):
    (lab / "my_rule.py").write_text(RULE)
    (lab / "my_maths.py").write_text("def shrink(x):\n    return x * 0.9\n")
    (lab / "my_other_rule.py").write_text("X = 1\n")
    (lab / "my_package").mkdir()
    (lab / "my_package" / "late.py").write_text("LATE = 1\n")
    yield lab
    for name in [name for name in sources._seen if name.startswith("my_")]:
        del sources._seen[name]


@pytest.mark.parametrize(
    ("file", "old", "new", "counts"),
    [
        ("my_rule.py", "mean(0)", "sum(0)", True),
        ("my_maths.py", "0.9", "0.8", True),
        ("my_package/late.py", "1", "2", True),
        ("my_rule.py", "SCALE = 1.0", "# why\nSCALE  =  (1.0)", False),
        ("my_rule.py", "A rule.", "A better rule.", False),
        ("my_other_rule.py", "1", "2", False),
    ],
)
def test_which_edits_count(lab, file, old, new, counts):
    before = rule_hash()
    edit(lab / file, old, new)
    assert (after_restart() != before) == counts


def test_a_package_between_the_top_and_the_module_counts(lab):
    (inner := lab / "my_package" / "inner").mkdir()
    (inner / "__init__.py").write_text("X = 1\n")
    (inner / "leaf.py").write_text("")
    edit(lab / "my_maths.py", "def shrink", "import my_package.inner.leaf\ndef shrink")
    before = rule_hash()
    edit(inner / "__init__.py", "1", "2")
    assert after_restart() != before


def test_an_edit_gives_a_new_result_and_keeps_the_old(lab, run):
    first = run("aggregator=mine", "rounds=1", config_dir=lab)
    assert run("aggregator=mine", "rounds=1", config_dir=lab).reused
    edit(lab / "my_maths.py", "0.9", "0.1")
    after_restart()
    second = run("aggregator=mine", "rounds=1", config_dir=lab)
    assert second.summary["model_sha256"] != first.summary["model_sha256"]
    assert second.summary["settings_hash"] == first.summary["settings_hash"]
    assert second.path != first.path
    assert (first.path / "summary.json").exists()


def test_an_edit_counts_from_the_reload(lab, caplog):
    before = rule_hash()
    edit(lab / "my_rule.py", "mean(0)", "sum(0)")
    assert rule_hash() == before
    assert "my_rule.py changed after it was imported" in caplog.text
    importlib.reload(sys.modules["my_rule"])
    assert before != rule_hash() == after_restart()


@pytest.mark.parametrize(("old", "new"), EDITS)
def test_old_code_in_memory_never_takes_the_name_of_the_edited_file(lab, caplog, old, new):
    importlib.import_module("my_rule")
    edit(lab / "my_rule.py", old, new)
    assert rule_hash() != after_restart()
    assert caplog.text.count("changed after it was imported") == 1


@pytest.fixture
def notebook(lab, monkeypatch):
    """Run cells in a fresh __main__, and give the hash of its `Mine`."""

    def notebook(*cells):
        monkeypatch.setitem(sys.modules, "__main__", types.ModuleType("__main__"))
        for cell in cells:
            exec(cell, vars(sys.modules["__main__"]))
        return rule_hash("__main__.Mine")

    return notebook


@pytest.mark.parametrize(("old", "new"), EDITS)
def test_editing_a_notebooks_class_counts(notebook, old, new):
    assert notebook(RULE) != notebook(RULE.replace(old, new))


@pytest.mark.parametrize(
    "cell",
    [
        "SCALE = {{'a': [{}]}}",
        "import torch; SCALE = torch.tensor([{}.0])",
        "def shrink(x, *, by={}): return x * by",
        "shrink = (lambda by: lambda x: x * by)({})",
        "import torch; shrink = torch.no_grad()(lambda x: x * {})",
        "import functools; shrink = functools.partial(max, {})",
        "Mine.damping = property(lambda self: {})",
    ],
)
def test_what_a_notebooks_class_uses_counts(notebook, cell):
    assert notebook(RULE, cell.format(1)) == notebook(RULE, cell.format(1))
    assert notebook(RULE, cell.format(1)) != notebook(RULE, cell.format(2))


def test_the_rest_of_a_notebook_does_not_count(notebook):
    assert notebook(RULE) == notebook("\n\n# moved\n" + RULE, "class Other: x = 1", "seeds = [1]")


def test_a_module_that_a_notebooks_class_uses_counts(lab, notebook):
    before = notebook(RULE)
    edit(lab / "my_maths.py", "0.9", "0.8")
    del sys.modules["my_maths"]
    assert notebook(RULE) != before


def test_a_run_depends_on_its_own_parts_only(monkeypatch, caplog):
    monkeypatch.setattr(sources, "_own_closures", {})
    config = compose_config(["aggregator=krum", "attack=alie"])
    monkeypatch.setattr(sources, "_seen", {})
    identify(config)
    assert {
        f"byzlab.{n}" for n in ("aggregators.krum", "attacks.alie", "server", "clients")
    } <= set(sources._seen)
    unrelated = ("aggregators.mudhog", "attacks.labels", "runs.display", "report", "sweeps")
    assert not [
        name for name in sources._seen if name.removeprefix("byzlab.").startswith(unrelated)
    ]
    assert not caplog.messages


def test_the_state_of_byzlabs_own_threads_is_no_edit(monkeypatch):
    tree = ast.parse(Path(idle_threads.__file__).read_text())
    monkeypatch.setattr(idle_threads, "_last_use", 12.5)
    assert was_loaded_from(idle_threads, tree)
    monkeypatch.setattr(idle_threads, "_LINGER", 12.5)
    assert not was_loaded_from(idle_threads, tree)
