"""The papers' experiments: their grids, and two rounds of each on the real data."""

import re
import runpy
from pathlib import Path

import pytest

from byzlab.cli.catalogue import options_of
from byzlab.cli.report import main as report
from byzlab.config.composition import Composer, compose_config

pytestmark = pytest.mark.slow

DOCS = Path(__file__).parents[1] / "docs"
DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")
ONE_SMALL_STEP = ["local.steps=1", "local.batch_size=16"]  # A whole round is 230,000 samples.


@pytest.fixture
def fashion_dir(mnist_dir, tmp_path):
    if (mnist_dir / "FashionMNIST").is_dir():
        return mnist_dir
    if not DEBIAN_FASHION.is_dir():
        pytest.skip("needs FashionMNIST/raw under BYZLAB_DATA, or Debian's dataset-fashion-mnist")
    (tmp_path / "FashionMNIST").mkdir()
    (tmp_path / "FashionMNIST" / "raw").symlink_to(DEBIAN_FASHION)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "data", "overrides", "attackers"),
    [
        ("bucketing_mimic", "mnist_dir", [], 5),
        ("mudhog_mnist", "mnist_dir", ONE_SMALL_STEP, 11),
        ("mudhog_fashion", "fashion_dir", ONE_SMALL_STEP, 11),
        ("power_of_choice", "fashion_dir", [], 0),
        ("alie_shift", "mnist_dir", ["attack=alie_partial", "attack.z=1"], 51),
        ("fang_defences", "mnist_dir", ["aggregator=err", "attack=fang_trim_partial"], 20),
        ("fang_fashion", "fashion_dir", ["aggregator=median", "attack=fang_gaussian"], 20),
        ("fltrust_mnist", "mnist_dir", ["aggregator=fltrust", "attack=label_flip"], 20),
    ],
)
def test_two_rounds_and_a_verdict(name, data, overrides, attackers, run, request, capsys):
    folder = f"data_dir={request.getfixturevalue(data)}"
    result = run(f"experiment={name}", folder, "rounds=2", "eval_every=2", *overrides)
    assert (result.summary["status"], result.summary["rounds"]) == ("finished", 2)
    assert len(result.summary["byzantine"]) == attackers
    report([str(result.path.parent), "--figures", "none"])
    out = " ".join(capsys.readouterr().out.split())
    assert "0 match, 0 miss" in out and "rounds=2 (published: " in out


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("bucketing_mimic", 5 * 2 * 2 * 3),  # rules, partitions, with and without buckets, seeds
        ("power_of_choice", 6 * 2 * 3),  # strategies, alphas, seeds
    ],
)
def test_a_sweep_covers_the_papers_grid(name, cells):
    assert len(Composer([f"experiment={name}"], None).sweep()) == cells


@pytest.mark.parametrize("name", sorted(path.name for path in (DOCS / "reproductions").iterdir()))
def test_the_manual_and_the_list_show_what_the_stored_runs_give(name, tmp_path):
    report([str(DOCS / "reproductions" / name), "--figures", "none", "--out", str(tmp_path)])
    tables = "".join(path.read_text() for path in tmp_path.glob("*-published.md"))
    judged = [line for line in tables.splitlines() if line.endswith(("| match |", "| miss |"))]
    page = (DOCS / "reproductions.md").read_text()
    assert judged
    misses = sum(line.endswith("| miss |") for line in judged)
    assert re.search(rf"^\| \[`{name}`\].* \| {len(judged) - misses} \| {misses} \| ", page, re.M)
    [listed] = (option for option in options_of("experiment") if option.name == name)
    assert listed.source
    assert listed.conditions.endswith(f" a run; {len(judged) - misses} match, {misses} miss")


def test_the_site_has_a_row_for_each_verdict_that_the_manual_counts():
    pytest.importorskip("mkdocs")
    tables = runpy.run_path(str(DOCS / "hooks.py"))["reproduction_tables"]()
    matches, misses = tables.count("| match |"), tables.count("| miss |")
    page = (DOCS / "reproductions.md").read_text()
    assert f"{matches} of {matches + misses} comparisons match" in " ".join(page.split())


def test_bucketings_single_cell_is_the_non_iid_mean():
    config = compose_config(["experiment=bucketing_mimic"])
    names = [config[group]["name"] for group in ("partition", "aggregator", "pre")]
    assert names == ["sorted", "mean", "none"]


def test_the_claims_cover_every_attack_that_their_page_names():
    cells = Composer(["experiment=attack_claims", "seed=0"], None).sweep()
    attacks = {cell.config["attack"]["name"].removesuffix("_partial") for cell in cells}
    named = set(re.findall(r"`(\w+)`", (DOCS / "attack-claims.md").read_text()))
    assert attacks == {name.removesuffix("_partial") for name in named}
