import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import byzlab
from byzlab.report import table


def test_a_real_run_loads_with_handy_columns(run):
    result = run("aggregator=krum", "attack=alie", "num_byzantine=3", "rounds=2", "seed=4")
    (row,) = byzlab.load(result.path.parent).to_dict("records")
    assert (row["aggregator"], row["attack"], row["pre"]) == ("krum", "alie", "none")
    assert (row["seed"], row["status"], row["f"], row["aggregator.power"]) == (4, "finished", 3, 2)
    assert row["accuracy"] == result.summary["accuracy"]
    assert row["path"] == str(result.path)


def test_rounds_asked_for_and_rounds_played_are_both_kept(add, results):
    add(curve=[0.3, 0.1], status="diverged", detection_ratio={"noise": 0.9})
    row = byzlab.load(results).iloc[0]
    assert (row["rounds"], row["rounds_played"], row["detection_ratio.noise"]) == (4, 2, 0.9)


def test_a_scenario_names_the_attack(add, results):
    add(settings={"scenario.name": "mixed", "scenario.a.count": 2})
    add(settings={"scenario.a.count": 1, "scenario.b.count": 1})
    assert list(byzlab.load(results).attack) == ["mixed", "a+b"]


def test_an_empty_folder_gives_an_empty_frame_and_a_missing_one_an_error(tmp_path):
    assert list(byzlab.load(tmp_path).accuracy) == []
    with pytest.raises(byzlab.InputError, match="not a folder"):
        byzlab.load(tmp_path / "nowhere")


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("summary.json", None, "in progress"),
        ("summary.json", '{"status": "fini', "damaged"),
        ("summary.json", "[1]", "not a run"),
        ("summary.json", '{"status": "finished"}', "no format_version"),
        ("summary.json", '{"status": "finished", "format_version": 99}', "newer byzlab"),
        ("config.yaml", None, "no config.yaml"),
        ("config.yaml", "- a list", "not a run's config"),
        ("config.yaml", "seed: [", "flow"),
        ("config.yaml", "seed: !!python/object/apply:os.getcwd []", "constructor"),
    ],
)
def test_a_broken_folder_is_skipped_with_a_warning(add, results, caplog, name, text, reason):
    good, bad = add(seed=0), add(seed=1)
    (bad / name).unlink()
    if text is not None:
        (bad / name).write_text(text)
    assert list(byzlab.load(results).path) == [str(good)]
    (warning,) = caplog.messages
    assert str(bad) in warning
    assert reason in warning


def test_sweep_files_and_reports_are_not_runs(add, results, report, caplog):
    shutil.copytree(add(), results / ".sweeps" / "0")
    report()
    assert len(byzlab.load(results, superseded=True)) == 1
    assert not caplog.messages


def test_a_config_with_anchors_across_entries_loads(add, results):
    shared = [3, 4]
    add(settings={"local.milestones": shared, "aggregator.milestones": shared})
    assert byzlab.load(results)["aggregator.milestones"][0] == (3, 4)


def test_the_version_last_requested_counts_even_after_a_revert(add, results, caplog):
    old = add(accuracy=0.2, seed=0, version="old")
    add(accuracy=0.4, seed=1, version="old")
    add(accuracy=0.9, seed=0, version="new")
    assert list(byzlab.load(results).accuracy) == [0.9]
    assert "left out 2 older runs" in caplog.text
    assert list(byzlab.load(results, superseded=True).current) == [False, False, True]
    (old / "requested.txt").write_text("99")
    assert list(byzlab.load(results).accuracy) == [0.2, 0.4]


def test_an_edit_that_adds_a_parameter_supersedes_too(add, results):
    add(accuracy=0.2, version="old")
    add(accuracy=0.8, version="new", settings={"aggregator.beta": 1})
    add(accuracy=0.9, version="new", settings={"aggregator.beta": 2})
    assert list(byzlab.load(results).accuracy) == [0.8, 0.9]


def test_an_edit_that_fails_does_not_fall_back_on_the_old_result(add, results):
    add(version="old")
    add(version="new", status="failed", settings={"f": None})
    assert list(byzlab.load(results).status) == ["failed"]


@pytest.mark.parametrize("scenario", [{}, {"scenario.a.count": 2}])
def test_a_failure_is_hidden_once_the_run_has_finished(add, results, scenario):
    as_typed = {"f": None, "num_clients": None, "num_byzantine": 0 if scenario else 2}
    add(status="failed", settings=as_typed | scenario)
    add(sources={"aggregator": "v1", "data": "abc"}, settings=scenario)
    assert list(byzlab.load(results).status) == ["finished"]


def test_a_copied_run_is_not_a_second_seed(add, results):
    shutil.copytree(add(), results / "backup" / "copy")
    assert list(table(results).to_frame().seeds) == [1]


@pytest.mark.slow
def test_a_report_with_figures_never_imports_torch(add, results):
    add("mean"), add("krum")
    script = (
        "import sys, byzlab; from byzlab.cli.report import main; main(sys.argv[1:]);"
        "byzlab.load(sys.argv[1]); assert 'matplotlib' in sys.modules;"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run(
        [sys.executable, "-c", script, results], check=True, cwd=Path(__file__).parents[2]
    )
