import json

import numpy as np
import pytest

import byzlab
from byzlab.runs.runner import Pause, execute

RULE = """
from byzlab import Aggregator

class Mine(Aggregator):
    def aggregate(self, updates, context):
        assert context.round < 3
        return updates.deltas.mean(dim=0)
"""


@pytest.mark.slow
def test_a_run_that_failed_on_a_bug_goes_on_once_it_is_mended(lab, command, tmp_path):
    (lab / "my_rule.py").write_text(RULE)
    given = "--config-dir", str(lab), "aggregator=mine", "rounds=4", "checkpoint_seconds=0"
    assert command(*given).returncode == 1
    (folder,) = (tmp_path / "results").iterdir()
    (lab / "my_rule.py").write_text(RULE.replace("< 3", "> 2"))
    resumed = command("resume", str(folder))
    assert "finished after 4 rounds" in resumed.stdout, resumed.stderr
    assert "the code changed" in resumed.stderr
    (change,) = json.loads((folder / "summary.json").read_text())["code_changed"]
    assert change["round"] == 3 and change["from"] == folder.name[-8:] != change["to"]


def test_other_data_is_refused_and_nothing_is_lost(tmp_path):
    def pause(_):
        raise Pause

    def save(shift):
        np.savez(tmp_path / "data.npz", x=np.arange(200.0) / 200 + shift, y=np.arange(200) % 2)

    save(0)
    data = "dataset=npz", f"dataset.path={tmp_path / 'data.npz'}"
    with pytest.raises(Pause):
        execute(byzlab.build([*data, "rounds=2", f"results_dir={tmp_path / 'r'}"]), [pause])
    (folder,) = (tmp_path / "r").iterdir()
    save(1)
    with pytest.raises(byzlab.InputError, match="began on other data"):
        byzlab.resume(folder)
    save(0)
    assert "code_changed" not in byzlab.resume(folder).summary


def test_a_folder_that_is_no_run_is_named(tmp_path):
    with pytest.raises(byzlab.InputError, match="not a run's folder"):
        byzlab.resume(tmp_path)
