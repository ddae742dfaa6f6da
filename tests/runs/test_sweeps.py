import re

import pytest
import yaml
from hydra.types import RunMode

from byzlab.cli import report
from byzlab.config.composition import Composer
from byzlab.config.options import option_names
from tests.runs.sweeping import QUICK, played, summaries

OWN_DATA = """\
from dataclasses import replace
from pathlib import Path
from byzlab.config.components import build
from byzlab.config.options import option_node

def load(**_):
    digits = build(option_node("dataset", "digits"), "dataset")
    return replace(digits, fingerprint=Path("data").read_text())
"""


def test_a_repeat_does_only_the_missing_work(cli, mine, tmp_path, monkeypatch):
    cli("-m", *mine, "rounds=1", "aggregator.tau=1,2")
    status, out, _ = cli("-m", *mine, "rounds=1", "aggregator.tau=1,2,3")
    assert status == 0
    assert sorted(tau for tau, *_ in played(tmp_path)) == [1, 2, 3]
    assert out.splitlines()[-1] == "3 cells in results: 3 finished (2 already stored)"
    monkeypatch.delattr("byzlab.sweeps.cells.assemble")
    assert cli("-m", *mine, "rounds=1", "aggregator.tau=1,2,3")[0] == 0


@pytest.mark.slow
def test_a_stored_sweep_needs_no_torch(command, pytestconfig, monkeypatch):
    arguments = ("-m", *QUICK, "aggregator=krum,median", "num_byzantine=9")
    assert command(*arguments).returncode == 0
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    again = command(*arguments)
    assert "1 illegal, 1 finished (2 already stored)" in again.stdout
    assert re.findall(r"\| +(hydra|torch|numpy)$", again.stderr, re.MULTILINE) == ["hydra"]


def test_a_deleted_result_is_run_again(cli, tmp_path):
    cli("-m", *QUICK)
    (folder,) = summaries(tmp_path)
    (folder / "summary.json").unlink()
    assert "stored" not in cli("-m", *QUICK)[1]
    assert list(summaries(tmp_path)) == [folder]


def test_a_result_whose_log_was_deleted_is_kept(cli, run):
    folder = run(*QUICK).path
    (folder / "rounds.jsonl").unlink()
    assert "rounds.jsonl is missing" in cli("-m", *QUICK)[2]
    assert (folder / "summary.json").exists()


def test_an_edited_input_file_gives_a_new_result(cli, tmp_path):
    for bandwidth in (1000, 2000):
        rows = f"client,seconds_per_sample,bandwidth\n0,1,{bandwidth}\n1,1,1000\n"
        (tmp_path / "speeds.csv").write_text(rows)
        cli("-m", *QUICK, "num_clients=2", "resources=file", "resources.path=speeds.csv")
    assert [summary["status"] for summary in summaries(tmp_path).values()] == ["finished"] * 2


def test_a_cell_is_the_same_run_as_a_single_one(cli, run):
    cli("-m", *QUICK, "seed=0,1")
    assert run(*QUICK, "seed=1").reused


def test_an_illegal_cell_is_a_dash_with_its_reason(cli, tmp_path, capsys):
    assert cli("-m", *QUICK, "aggregator=krum", "num_byzantine=9")[0] == 1  # since nothing ran
    status, out, err = cli("-m", *QUICK, "aggregator=krum,median", "num_byzantine=9")
    (folder,) = tmp_path.glob("results/digits-krum-*")
    summary = summaries(tmp_path)[folder]
    assert status == 0
    assert "1 illegal" in out and "1 finished" in out
    assert err == f"illegal: aggregator=krum: {summary['error']}\n"
    report.main([str(tmp_path / "results"), "--rows", "aggregator", "--figures", "none"])
    printed = capsys.readouterr().out
    assert re.search(r"krum +\N{EN DASH}", printed) and summary["error"] in printed
    assert summary["status"] == "failed"
    assert "2f + 3" in summary["error"]
    assert yaml.safe_load((folder / "config.yaml").read_text())["f"] == 9


def test_a_mended_cell_leaves_no_failure_behind(cli, lab, mine, tmp_path):
    (lab / "my_data.py").write_text(OWN_DATA)
    arguments = ("-m", *mine, "rounds=1", "dataset._target_=my_data.load")
    assert cli(*arguments)[0] == 1
    (tmp_path / "data").write_text("first")
    assert cli(*arguments)[0] == 0
    assert [summary["status"] for summary in summaries(tmp_path).values()] == ["finished"]


def test_a_module_that_cannot_be_imported_fails_only_its_cells(cli, lab, mine):
    (lab / "my_rule.py").write_text("def broken(:\n")
    status, out, err = cli("-m", *mine[:2], *QUICK, "aggregator=mine,mean")
    assert status == 1
    assert "1 failed" in out and "1 finished" in out
    assert "my_rule.py" in err


def test_the_demo_breaks_the_mean_and_not_the_median(run):
    mean, median = (
        run("experiment=demo", "attack=sign_flip", f"aggregator={name}").summary["accuracy"]
        for name in ("mean", "median")
    )
    assert mean < 0.2
    assert median > 0.8
    assert len(Composer(["experiment=demo"], None).sweep()) == 4 * 4 * 2


def test_the_audit_sets_the_typed_defence_beside_the_baselines(mine):
    composer = Composer(
        ["experiment=audit", "aggregator=mine", "repair=clp", "attack=none"], mine[1]
    )
    configs = [cell.config for cell in composer.sweep()]
    assert [c["repair"]["name"] for c in configs] == ["clp"] * 2 + ["none"] * 10
    plain = [(name, "none") for name in ("mine", "mean", "median", "trimmed_mean", "krum")]
    assert composer.hydra_settings().mode is RunMode.MULTIRUN
    assert [
        (c["aggregator"]["name"], c["pre"]["name"], c["partition"]["alpha"]) for c in configs
    ] == [(*defence, alpha) for defence in (*plain, ("trimmed_mean", "nnm")) for alpha in (1, 0.1)]


@pytest.mark.slow
def test_the_audit_runs_every_attack(cli, tmp_path):
    narrowed = ("experiment.baselines=[]", "partition.alpha=0.1")
    assert cli("experiment=audit", "aggregator=krum", *narrowed, *QUICK)[0] == 0
    configs = (yaml.safe_load((path / "config.yaml").read_text()) for path in summaries(tmp_path))
    ran = sorted(config["attack"]["name"] for config in configs)
    on_a_graph = "dissensus", "duplicate", "local_alie", "spectral"
    assert sorted([*ran, "chameleon", "composed", "edge_case", *on_a_graph]) == option_names(
        "attack"
    )
