"""Starting a run from a model that has already been trained."""

from pathlib import Path
from pickle import UnpicklingError
from zipfile import BadZipFile

import torch
from numpy.lib.npyio import NpzFile
from torch import Tensor, nn

from byzlab.errors import InputError
from byzlab.store.pinning import named_file

_UNREADABLE = OSError, ValueError, TypeError, KeyError, EOFError, RuntimeError


def load_stored_model(
    model: nn.Module, path: str | None = None, public: bool | None = None
) -> None:
    """Overwrite every tensor of the model's `state_dict`. One name will do for tied ones."""
    if path is None:
        if public is not None:
            raise InputError("start_from.public has no effect without start_from.path")
        return
    file = named_file(path)
    stored = _read(file)
    own = {n: t for n, t in model.state_dict(keep_vars=True).items() if torch.is_tensor(t)}
    filled = {id(own[name]) for name in stored if name in own}
    misfits = [f"it lacks {name}" for name, tensor in own.items() if id(tensor) not in filled]
    for name, tensor in stored.items():
        if name not in own:
            misfits.append(f"the model has no {name}")
        elif tensor.shape != own[name].shape:
            misfits.append(f"its {name} is {list(tensor.shape)}, not {list(own[name].shape)}")
    if misfits:
        raise ValueError(f"{file} holds another model than this run's: {'; '.join(misfits[:3])}")
    for name, tensor in stored.items():
        own[name].detach().copy_(tensor)
    if not all(parameter.isfinite().all() for parameter in model.parameters()):
        raise ValueError(f"{file} holds weights that are not finite, as a diverged run's are")


def _read(file: Path) -> dict[str, Tensor]:
    try:
        if file.suffix.lower() == ".npz":
            with file.open("rb") as opened, NpzFile(opened) as archive:
                return {name: torch.from_numpy(archive[name]) for name in archive}
        saved = torch.load(file, map_location="cpu", weights_only=True)
    except (*_UNREADABLE, BadZipFile, UnpicklingError) as error:
        raise _wrong_kind(file) from error
    if not (isinstance(saved, dict) and any(map(torch.is_tensor, saved.values()))):
        raise _wrong_kind(file)
    return {name: value for name, value in saved.items() if torch.is_tensor(value)}


def _wrong_kind(file: Path) -> InputError:
    return InputError(
        f"start_from.path: {file} is neither an .npz of plain arrays nor a state_dict "
        "as torch.save(model.state_dict(), file) writes it"
    )
