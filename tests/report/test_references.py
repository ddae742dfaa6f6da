import re
import shutil
import subprocess

import pytest
import yaml

from byzlab.cli.catalogue import option_files
from byzlab.config.composition import compose_config
from byzlab.report.keys import group_of
from byzlab.report.references import METHOD_GROUPS, entries

UNCITED = {
    "aggregator": {"history_guard", "history_trust", "oracle", "root_only"},
    "pre": {"clip"},
    "repair": {"distil", "fine_tune", "project", "root_alone"},
    "attack": {"free_rider", "gaussian", "inflate_loss", "inflate_size", "label_flip", "nonfinite"}
    | {"planner", "planner_backdoor", "planner_median", "search", "search_backdoor", "unrolled"},
    "attack/sending": {"plain"},
    "attack/training": {"plain"},
    "attack/trigger": {"blended", "chequered", "columns", "repair_aware"},
    "algorithm": {"plain"},
    "selection": {"data_size", "uniform"},
}


@pytest.fixture
def add_composed(add):
    def add_composed(*overrides):
        config = compose_config(overrides)
        add(settings={group: config[group] for group in (*METHOD_GROUPS, "objective")})

    return add_composed


def keys_in(text):
    return re.findall(r"@\w+\{(\w+),", text)


def test_every_shipped_method_has_an_entry_or_is_known_to_have_none():
    known, uncited, targets = entries(), {}, {}
    for group, options in option_files().items():
        if group_of(group.replace("/", ".")) not in METHOD_GROUPS:
            continue
        for option, path in options.items():
            node = yaml.safe_load(path.read_text(encoding="utf-8")) or {}
            target = node.get(group, node).get("_target_", "")
            name = target.rpartition(".")[2]
            if name in known:
                assert targets.setdefault(name, target) == target
            elif name not in ("", "Composed"):
                uncited.setdefault(group, set()).add(option)
    assert uncited == UNCITED
    assert set(known) == set(targets)


@pytest.mark.parametrize(
    ("overrides", "keys", "uncited"),
    [
        (
            "aggregator=gas aggregator.base=krum pre=[clip,nnm] pre.clip.bound=1 attack=ipm",
            "allouah2023fixing blanchard2017machine liu2023byzantine xie2020fall",
            ["clip"],
        ),
        (
            "aggregator=median attack=pgd algorithm=scaffold selection=afl",
            "goetz2019active gu2017badnets karimireddy2020scaffold wang2020attack yin2018byzantine",
            [],
        ),
        ("aggregator=oracle scenario=mudhog_exp1", "gupta2022long", ["oracle"]),
        ("aggregator=krum aggregator._target_=mine.Krum", "", ["krum (mine.Krum)"]),
    ],
)
def test_a_report_cites_what_its_runs_use(add_composed, report, results, overrides, keys, uncited):
    add_composed(*overrides.split())
    printed = report("--no-html")
    assert keys_in((results / "report" / "references.bib").read_text()) == keys.split()
    assert re.findall("has no entry for (.*)", printed) == uncited


def test_a_report_rewrites_its_own_file_and_spares_the_users(add_composed, report, results, caplog):
    add_composed("aggregator=krum"), add_composed("aggregator=multi_krum")
    add_composed("aggregator=median")
    path = results / "report" / "references.bib"
    report("--no-html")
    assert keys_in(path.read_text()) == ["blanchard2017machine", "yin2018byzantine"]
    report("--no-html", "--where", "aggregator=median")
    assert keys_in(path.read_text()) == ["yin2018byzantine"]
    path.write_text("@misc{mine,}")
    report("--no-html")
    assert path.read_text() == "@misc{mine,}"
    assert "left as it is" in caplog.text


@pytest.mark.skipif(shutil.which("bibtex") is None, reason="needs bibtex")
def test_bibtex_takes_every_entry_without_a_warning(tmp_path):
    every = set(entries().values())
    (tmp_path / "all.bib").write_text("\n\n".join(every), encoding="ascii")
    (tmp_path / "paper.aux").write_text("\\citation{*}\n\\bibstyle{plain}\n\\bibdata{all}\n")
    done = subprocess.run(
        ["bibtex", "paper"], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "Warning" not in done.stdout
    assert (tmp_path / "paper.bbl").read_text().count("\\bibitem") == len(every)
