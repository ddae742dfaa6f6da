import numpy as np
import pytest
import torch

import byzlab
from byzlab.errors import InputError


@pytest.fixture
def trained(run):
    return run("rounds=3")


def test_a_folder_an_npz_and_a_state_dict_give_the_stored_model(trained, tmp_path):
    with np.load(trained.path / "model.npz") as arrays:
        torch.save({name: torch.tensor(arrays[name]) for name in arrays}, tmp_path / "own.pt")
    for path in (trained.path, trained.path / "model.npz", tmp_path / "own.pt"):
        simulation = byzlab.build([f"start_from.path={path}", "seed=1"])
        assert simulation.server.model.sha256() == trained.summary["model_sha256"]


def test_an_edited_file_is_a_new_run_and_cannot_be_resumed(run, tmp_path):
    file, state = tmp_path / "own.pt", byzlab.build().model().state_dict()
    torch.save(state, file)
    first = run(f"start_from.path={file}", "rounds=1")
    torch.save({name: value * 2 for name, value in state.items()}, file)
    assert run(f"start_from.path={file}", "rounds=1").path != first.path
    (first.path / "summary.json").unlink()
    with pytest.raises(InputError, match="not the file that this run began with"):
        byzlab.resume(first.path)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda state: dict(list(state.items())[1:]), "it lacks"),
        (lambda state: state | {"extra": torch.zeros(1)}, "the model has no extra"),
        (lambda state: {name: value[:1] for name, value in state.items()}, r"is \[1, 64\], not"),
        (lambda state: {name: value / 0 for name, value in state.items()}, "not finite"),
        (lambda state: {"epoch": 3, "model": state}, "neither an .npz"),
        (lambda _: torch.nn.Linear(2, 2), "neither an .npz"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(tmp_path, spoil, reason):
    torch.save(spoil(dict(byzlab.build().model().state_dict())), tmp_path / "own.pt")
    with pytest.raises(InputError, match=reason):
        byzlab.build([f"start_from.path={tmp_path / 'own.pt'}"])


@pytest.mark.parametrize("name", ["text.npz", "text.pt"])
def test_other_files_and_unfinished_runs_are_refused(tmp_path, name):
    (tmp_path / name).write_text("weights")
    with pytest.raises(InputError, match=r"neither an \.npz"):
        byzlab.build([f"start_from.path={tmp_path / name}"])
    with pytest.raises(InputError, match=r"cannot read .*model\.npz"):
        byzlab.build([f"start_from.path={tmp_path}"])
