from pathlib import Path

import pytest

from byzlab.store.folder import RunFolder


def tracked(name="byzlab"):
    from mlflow import MlflowClient

    client = MlflowClient()
    return client.search_runs([client.get_experiment_by_name(name).experiment_id])


def curve(run):
    from mlflow import MlflowClient

    history = MlflowClient().get_metric_history(run.info.run_id, "accuracy")
    return sorted((metric.step, metric.value) for metric in history)


def logged(path):
    return [(row["round"], row["accuracy"]) for row in RunFolder(path).read_rounds()]


def test_each_round_arrives_before_the_next_and_changes_nothing(play):
    seen = []
    result = play("mlflow=true", observe=lambda _: seen.append(len(curve(tracked()[0]))))
    (run,) = tracked()
    assert seen == [1, 2, 3, 4]
    assert curve(run) == logged(result.path)
    assert (run.info.run_name, run.info.status) == (result.path.name, "FINISHED")
    assert run.data.params["aggregator.name"] == "mean"
    assert run.data.metrics["final/accuracy"] == result.summary["accuracy"]
    plain = play("results_dir=plain")
    assert plain.path.name == result.path.name
    assert plain.summary["rounds_sha256"] == result.summary["rounds_sha256"]


def test_a_resumed_run_continues_its_run(play, interrupt):
    interrupt("mlflow=true")
    assert [run.info.status for run in tracked()] == ["KILLED"]
    result = play("mlflow=true")
    (run,) = tracked()
    assert (curve(run), run.info.status) == (logged(result.path), "FINISHED")


def test_a_stored_run_is_sent_once_to_each_experiment(play, monkeypatch):
    result = play()
    assert play("mlflow=true").reused and play("mlflow=true").reused
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "paper")
    play("mlflow=true")
    assert [curve(run) for run in [*tracked(), *tracked("paper")]] == [logged(result.path)] * 2


def test_a_failed_run_is_marked(play):
    with pytest.raises(ZeroDivisionError):
        play("mlflow=true", observe=lambda _: 1 / 0)
    assert [run.info.status for run in tracked()] == ["FAILED"]


def test_parallel_cells_share_a_new_database(command):
    done = command("-m", "hydra.launcher.n_jobs=2", "seed=0,1,2", "rounds=2", "mlflow=true")
    assert "mlflow failed" not in done.stderr
    expected = {path.name: logged(path) for path in Path("results").glob("digits-*")}
    assert len(expected) == 3
    assert {run.info.run_name: curve(run) for run in tracked()} == expected
