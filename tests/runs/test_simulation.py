import numpy as np

import byzlab


def test_a_large_confusion_matrix_is_logged_once(tmp_path):
    np.savez(tmp_path / "wide.npz", x=np.eye(210, dtype=np.float32), y=np.arange(210) % 21)
    simulation = byzlab.build(["dataset=npz", f"dataset.path={tmp_path}/wide.npz", "rounds=2"])
    first, last = simulation.step(), simulation.step()
    assert "confusion" not in first
    assert np.shape(last["confusion"]) == (21, 21)


def test_evaluation_starts_at_eval_from_and_includes_the_last_round():
    simulation = byzlab.build(["rounds=9", "eval_every=2", "eval_from=5", "local.steps=1"])
    rows = [simulation.step() for _ in range(9)]
    assert [row["round"] for row in rows if "accuracy" in row] == [6, 8, 9]
