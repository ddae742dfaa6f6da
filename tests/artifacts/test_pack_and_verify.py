"""An author packs a folder, the folder goes away, and a reviewer checks the artifact elsewhere."""

import csv
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import Image

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
RULE = '''"""By alovelace; the notes are in {home}/notes/idea.txt."""
import json, os
from pathlib import Path
from byzlab import Aggregator
from own_tools.deep.shrink import shrink

SETTINGS = json.loads((Path(__file__).parent / "settings.json").read_text())
if "CANARY" in os.environ:
    Path(os.environ["CANARY"]).touch()

class Own(Aggregator):
    def aggregate(self, updates, context):
        context.log["file"] = __file__
        if context.f == 1:
            raise OSError(f"cannot open {{__file__}}")
        return shrink(updates.deltas.median(dim=0).values, SETTINGS["k"])
'''
PAPER = """# @package _global_
defaults: [base, _self_]
dataset: {{path: {home}/clinic/table.csv, label_column: y}}
"""
BASE = "# @package _global_\ndefaults: [override /dataset: csv]\nnum_clients: 4\nrounds: 2\n"
COMMANDS = """
import sys, byzlab
from byzlab.cli.main import main
first = byzlab.run(["dataset=image_folder", "dataset.path=scans", "num_clients=2", "rounds=1", "results_dir=results/scans"])
byzlab.run(["dataset=image_folder", "dataset.path=scans", "num_clients=2", "rounds=2", "results_dir=results/scans", f"start_from.path={first.path.absolute()}"])
sys.argv = "byzlab -m --config-dir mine hydra/launcher=basic experiment=paper aggregator=own,mean f=0,1 seed=0,1 results_dir=results/table".split()
main()
"""  # noqa: E501


def as_author(home, *arguments):
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    own = {"HOME": str(home), "LOGNAME": "alovelace", "USER": "alovelace", "PYTHONPATH": path}
    env, folder = os.environ | own, home / "hidden study"
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def pack_as_author(home, *arguments):
    return as_author(home, ROOT / "main.py", "pack", *arguments)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    base = tmp_path_factory.mktemp("study")
    home, rng = base / "alovelace", np.random.default_rng(0)
    files = {
        "mine/own_rule.py": RULE.format(home=home),
        "mine/own_tools/__init__.py": "",
        "mine/own_tools/deep/__init__.py": "",
        "mine/own_tools/deep/shrink.py": "def shrink(x, k):\n    return x * k\n",
        "mine/settings.json": '{"k": 0.9}',
        "mine/aggregator/own.yaml": "_target_: own_rule.Own\n",
        "mine/experiment/paper.yaml": PAPER.format(home=home),
        "mine/experiment/base.yaml": BASE,
        "mine/next_idea.py": "",
        "mine/aggregator/next_idea.yaml": "_target_: next_idea.Next\n",
        "../clinic/table.csv": "a,y\n"
        + "".join(f"{a},{int(abs(a) > 0.5)}\n" for a in rng.normal(size=99)),
    }
    for name, text in files.items():
        (path := (home / "hidden study" / name).resolve()).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    for number in range(20):
        (folder := home / "hidden study" / "scans" / str(number % 2)).mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(rng.integers(255, size=(4, 4, 3), dtype=np.uint8)).save(
            folder / f"patient{number}.png"
        )
    as_author(home, "-c", COMMANDS)
    status, output = pack_as_author(home, "results", "--out", base / "artifact.zip")
    assert status == 0, output
    moved = home.rename(base / "moved")
    table, scans = moved / "clinic" / "table.csv", moved / "hidden study" / "scans"
    return SimpleNamespace(
        file=base / "artifact.zip", home=home, moved=moved, table=table, scans=scans
    )


@pytest.fixture
def back_home(study):
    """The author's folder where it was, to be changed."""
    shutil.copytree(study.moved, study.home)
    yield study.home / "hidden study"
    shutil.rmtree(study.home)


def contents(file):
    with ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def own_run(files):
    """The folder of a run of the author's rule that finished."""
    names = (n for n in files if "-own-" in n and n.endswith("rounds.jsonl"))
    return next(names).removesuffix("rounds.jsonl")


def test_nothing_tells_of_the_author_or_holds_the_data(study):
    files = contents(study.file)
    everything = "".join(files).encode() + b"".join(files.values())
    row = study.table.read_text().splitlines()[1].split(",")[0]
    for private in (study.home.parent, ROOT, "alovelace", "hidden study", "clinic", "patient", row):
        assert str(private).encode() not in everything
    assert hashlib.sha256(study.table.read_bytes()).hexdigest().encode() in files["manifest.json"]
    assert b"cannot open code/own_rule.py" in everything
    assert f"numpy=={np.__version__}\n".encode() in files["requirements.txt"]


def test_it_holds_the_code_that_ran_and_no_draft(study):
    own = {n.removeprefix("project/code/") for n in contents(study.file) if n.startswith("project")}
    assert own == {
        *("own_rule.py", "settings.json", "aggregator/own.yaml"),
        *("experiment/paper.yaml", "experiment/base.yaml"),
        *("own_tools/__init__.py", "own_tools/deep/__init__.py", "own_tools/deep/shrink.py"),
    }


def test_verify_rebuilds_the_authors_numbers_and_runs_no_code(study, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("CANARY", str(tmp_path / "canary"))
    status, output = cli("verify", study.file, "--out", "unpacked")
    assert status == 0 and "--data PATH" in output and "data/table.csv" in output
    assert not (tmp_path / "canary").exists() and "own_rule" not in sys.modules
    stored = (study.moved / "hidden study/results/table").glob("csv-own-*/summary.json")
    scores = [s["accuracy"] for s in (json.loads(p.read_text()) for p in stored) if "accuracy" in s]
    cells = csv.DictReader(io.StringIO(Path("unpacked/tables/table/accuracy.csv").read_text()))
    (cell,) = (cell for cell in cells if (cell["aggregator"], cell["f"]) == ("own", "0"))
    assert len(scores) == 2 and float(cell["mean"]) == pytest.approx(100 * fmean(scores))
    assert "\\toprule" in Path("unpacked/tables/table/accuracy.tex").read_text()
    assert cli("verify", study.file, "--out", "unpacked")[0] == 2


def test_a_rerun_warns_and_then_trains_the_authors_rule(study, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("CANARY", str(tmp_path / "canary"))
    shutil.copy(study.table, "renamed.csv")
    status, output = cli("verify", study.file, "--rerun", 1, "--data", "renamed.csv")
    assert status == 0 and (tmp_path / "canary").exists()
    assert re.search("runs the artifact's code.*csv-own-.*same to the bit", output, re.DOTALL)
    assert "2 runs cannot be rerun: give scans with --data PATH" in output


def test_a_rerun_on_images_from_another_runs_model(study, cli):
    shutil.copytree(study.scans, "pictures")
    Path("pictures/.DS_Store").touch()
    where = "--where", "dataset=image_folder", "rounds=2"
    status, output = cli("verify", study.file, "--rerun", "all", "--data", "pictures", *where)
    assert status == 0 and output.count("same to the bit") == 1


def test_other_data_fails_and_missing_data_is_named(study, cli):
    Path("table.csv").write_text(study.table.read_text() + "1,1\n")
    shutil.copytree(study.scans, "scans")
    Path("scans/0/patient0.png").rename("scans/1/patient0.png")
    for wrong in ("table.csv", "scans", "."):
        status, output = cli("verify", study.file, "--data", wrong, "--rerun")
        assert status == 1 and "is not the data" in output and "Rerunning" not in output
    status, output = cli("verify", study.file, "--rerun")
    assert status == 2 and "give data/table.csv with --data PATH" in output


def test_a_rerun_shows_that_other_code_gave_the_results(study, cli, forge):
    other = {"project/code/own_tools/deep/shrink.py": b"def shrink(x, k):\n    return x * 0.89\n"}
    forged = forge(study.file, lambda files, _: files.update(other))
    assert cli("verify", forged)[0] == 0
    status, output = cli("verify", forged, "--rerun", 1, "--data", study.table)
    assert status == 1 and "differ for aggregator" in output


def test_a_rule_that_the_reviewers_byzlab_lacks_comes_from_the_artifact(study, cli, forge):
    from byzlab.store.folder import RunFolder

    def rename_mean(files, _):
        files["methods/aggregators/added.py"] = files["methods/aggregators/mean.py"]
        for name in [n for n in files if "csv-mean" in n and n.endswith("config.yaml")]:
            files[name] = files[name].replace(b"aggregators.mean.", b"aggregators.added.")
            Path("config.yaml").write_bytes(files[name])
            summary = json.loads(files[at := name.replace("config.yaml", "summary.json")])
            summary["settings_hash"] = RunFolder(Path()).stored_settings_hash()
            files[at] = json.dumps(summary).encode()

    given = "--rerun", 1, "--data", study.table, "--where", "aggregator=mean"
    status, output = cli("verify", forge(study.file, rename_mean), *given)
    assert status == 0 and "same to the bit" in output


def edit_summary(files, manifest):
    name = own_run(files) + "summary.json"
    files[name] = json.dumps(json.loads(files[name]) | {"accuracy": 0.999}).encode()


def edit_config(files, manifest):
    name = own_run(files) + "config.yaml"
    files[name] = files[name].replace(b"\nrounds: 2", b"\nrounds: 9")


def edit_table(files, manifest):
    table = files["tables/accuracy.csv"]
    files["tables/accuracy.csv"] = re.sub(rb",accuracy,[\d.]+", b",accuracy,99.9", table, count=1)


def drop_run(files, manifest):
    del manifest["runs"][own_run(files).removeprefix("results/").rstrip("/")]


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (edit_summary, "its accuracy is not that of the last round"),
        (edit_config, "does not hold the settings"),
        (edit_table, "has mean 99.9, and the runs give"),
        (drop_run, "is of no run that the manifest lists"),
    ],
)
def test_an_edit_with_new_hashes_still_fails(study, cli, forge, change, fault):
    status, output = cli("verify", forge(study.file, change))
    assert status == 1 and fault in output


@pytest.mark.parametrize(
    ("file", "text", "reason"),
    [
        ("mine/own_tools/deep/shrink.py", "K = 2\n", "the code of aggregator=own has changed"),
        ("../clinic/table.csv", "5,0\n", "the data of dataset=csv has changed"),
    ],
)
def test_pack_refuses_what_has_changed_since(study, back_home, file, text, reason):
    with (back_home / file).open("a") as opened:
        opened.write(text)
    status, output = pack_as_author(study.home, "results/table", "--out", "new.zip")
    assert status == 2 and reason in output and not (back_home / "new.zip").exists()


def test_pack_refuses_a_damaged_run_and_another_file_as_its_output(back_home, cli):
    Path("paper.pdf").write_text("a paper")
    assert cli("pack", back_home / "results", "--out", "paper.pdf")[0] == 2
    assert Path("paper.pdf").read_text() == "a paper"
    next(back_home.glob("results/table/csv-mean-*/summary.json")).write_text("{")
    status, output = cli("pack", back_home / "results", "--out", "a.zip")
    assert status == 2 and "summary.json is damaged" in output


def test_moved_code_and_included_data_and_a_papers_layout(study, back_home, cli):
    (back_home / "mine").rename(back_home / "ours")
    options = "--config-dir", "ours", "--include", "../clinic/table.csv", "--metric", "loss"
    assert pack_as_author(study.home, "results/table", "--out", "a.zip", *options)[0] == 0
    shutil.move(back_home / "a.zip", "a.zip")
    shutil.rmtree(back_home)
    assert [name for name in contents("a.zip") if "tables/" in name] == ["tables/loss.csv"]
    assert cli("verify", "a.zip", "--rerun", 1)[0] == 0


def test_a_releases_audit_is_packed_and_its_scores_are_checked(cli, forge):
    shutil.copytree(ROOT / "tests/release/47b30bb/audit", "audit")
    assert cli("pack", "audit", "--out", "a.zip")[0] == 0
    status, output = cli("verify", "a.zip")
    assert status == 0 and "Audit of median" in output and "has changed since 2 runs" in output

    def flatter(files, _):
        (name,) = (name for name in files if "audit-" in name)
        files[name] = json.dumps(json.loads(files[name]) | {"worst": 0.99}).encode()

    status, output = cli("verify", forge("a.zip", flatter))
    assert status == 1 and "the worst score in audit-" in output
