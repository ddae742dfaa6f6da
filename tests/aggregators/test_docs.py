import re
import runpy
import shlex
import sys
from pathlib import Path

from aggregators import create
from aggregators.base import CLAIMS
from byzlab.config.options import option_names

DOCS = Path(__file__).parents[2] / "docs"


def test_the_walkthrough_runs_outside_the_checkout(tmp_path, monkeypatch, run):
    page = (DOCS / "adding-a-defence.md").read_text()
    files = re.findall(r"```\w+\n(# (mine/\S+)\n.*?)```", page, re.DOTALL)
    for text, name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    _, _, folder, *overrides = shlex.split(re.search(r"^byzlab --config-dir .*", page, re.M)[0])
    summary = run(*overrides, config_dir=folder).summary
    assert summary["accuracy"] > 0.8
    assert summary["attacker_weight_share"] < 0.01

    tests = runpy.run_path("mine/test_reputation.py")
    tests["test_conforms"]()
    tests["test_each_check"](tests["defence_checks"](tests["Reputation"])[0])


def test_the_table_lists_every_option_with_its_claims():
    page = "".join((DOCS / f"{name}.md").read_text("utf-8") for name in ("defences", "gossip"))
    rows = re.findall(r"^\| `(\w+)`(?: †)? \|(?:[^|\n]*\|){3} ([\w, ]+) \|$", page, re.M)
    stages = {name: create(name).rule for name in option_names("aggregator")}
    stages |= {n: create("mean", pre=n).pre[0] for n in option_names("pre") if n != "none"}
    assert {name: claims_in(cell) for name, cell in rows} == {
        name: set(stage.claims) for name, stage in stages.items()
    }


def claims_in(cell):
    if cell.startswith("all"):
        return set(CLAIMS) - {cell.removeprefix("all but ")}
    return set(cell.split(", "))
