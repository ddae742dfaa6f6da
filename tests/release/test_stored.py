"""What release b3707c3 stored opens whole."""

import shutil

import pytest

import byzlab
from byzlab.report.tables import table
from byzlab.store.migrations import migrated_config
from tests.release.conftest import RELEASE
from tests.release.record import HALF_FINISHED


@pytest.mark.parametrize("name", HALF_FINISHED)
def test_a_checkpoint_goes_on_to_the_recorded_end(name, tmp_path, assert_as_recorded):
    shutil.copytree(RELEASE / "half_finished" / name, tmp_path / "old")
    folder = next((tmp_path / "old").glob("digits-*"))
    config = (folder / "config.yaml").read_bytes()
    result = byzlab.resume(folder)
    assert result.path == folder
    assert_as_recorded(folder, name)
    change = {"round": 4, "from": folder.name[-8:], "to": result.summary["source_hash"]}
    assert result.summary["code_changed"] == [change]
    assert (folder / "config.yaml").read_bytes() == config
    assert "ᵉ the code changed" in repr(table(folder.parent))


def test_old_and_new_runs_of_one_setting_are_versions_of_one_cell(tmp_path, recorded, run, caplog):
    shutil.copytree(RELEASE / "finished", tmp_path / "results")
    old = byzlab.resume(next((tmp_path / "results").iterdir()))
    assert old.reused
    (accuracy,) = table(tmp_path / "results").to_frame()["mean"]
    assert accuracy == pytest.approx(100 * recorded["mudhog"]["summary"]["accuracy"])
    new = run(*recorded["mudhog"]["overrides"])
    assert byzlab.load(tmp_path / "results").path.tolist() == [str(new.path)]
    assert "left out 1 older run" in caplog.text
    assert byzlab.load(tmp_path / "results", superseded=True).current.sum() == 1


def test_the_short_spelling_of_a_target_is_the_same_run(run):
    old = "wiring.server._target_=server.Server", "client._target_=clients.Client"
    assert run("rounds=1", *old).path == run("rounds=1").path


def test_the_releases_fldetector_is_the_one_that_never_restarts():
    rule = {"_target_": "aggregators.fldetector.FLDetector", "warmup": 10, "name": "fldetector"}
    assert migrated_config({"aggregator": rule}, 1)["aggregator"] == {
        "_target_": "byzlab.aggregators.fldetector.FLDetectorNoRestart",
        "warmup": 10,
        "name": "fldetector_no_restart",
    }
