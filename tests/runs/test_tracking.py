"""What all trackers share. `make test-trackers` tests W&B and MLflow themselves."""

import pytest

import byzlab
from byzlab.config.composition import compose_config
from byzlab.measures.trackers.tensorboard import TensorBoard
from byzlab.store.sources import modules_of


@pytest.fixture
def written(monkeypatch):
    rounds = []
    monkeypatch.setattr(TensorBoard, "write", lambda _, number, scalars: rounds.append(number))
    return rounds


def test_no_tracker_enters_a_runs_name():
    config = compose_config(["wandb=true", "mlflow=true", "tensorboard=true"])
    modules = modules_of(config)
    assert "byzlab.measures.base" in modules
    assert not [m for m in modules if "trackers" in m or m in ("wandb", "mlflow", "tensorboard")]


def test_a_tracker_that_fails_spares_the_run_and_catches_up(run, written, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(TensorBoard, "write", lambda _, number, scalars: 1 / (number - 2))
        assert run("rounds=3", "tensorboard=true").summary["status"] == "finished"
    assert caplog.text.count("tensorboard failed (ZeroDivisionError") == 1
    assert run("rounds=3", "tensorboard=true").reused
    run("rounds=3", "tensorboard=true")
    assert written == [1, 2, 3]


def test_a_stored_sweep_is_sent_once(cli, written):
    sweep = "-m", "hydra/launcher=basic", "seed=0,1", "rounds=2"
    for more in ([], ["tensorboard=true"], ["tensorboard=true"]):
        assert cli(*sweep, *more)[0] == 0
    assert written == [1, 2, 1, 2]


def test_resume_sends_a_finished_run_and_then_the_whole_longer_one(run, written):
    byzlab.resume(run("rounds=2").path, ["tensorboard=true", "rounds=3"])
    assert written == [1, 2, 1, 2, 3]


def test_a_users_measure_is_shown_each_line(run, lab):
    (lab / "measure").mkdir()
    (lab / "measure" / "lines.yaml").write_text("# @package measure.lines\n_target_: my_lines.L\n")
    (lab / "my_lines.py").write_text(
        "from byzlab import Measure\n"
        "class L(Measure):\n"
        "    def after_logging(self, row):\n"
        "        self.state['seen'] = [row['round'], row['accuracy']]\n"
        "    def summarise(self, rows):\n"
        "        return {'seen': self.state['seen']}\n"
    )
    summary = run("rounds=1", "measure=lines", config_dir=lab).summary
    assert summary["seen"] == [1, summary["accuracy"]]
