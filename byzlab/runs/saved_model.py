"""The final models as files that need only NumPy to be read."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from byzlab.core.files import replacing
from byzlab.core.layout import saved_tensors
from byzlab.models.backbone import Backbone
from byzlab.runs.simulation import Simulation


def write_model(model: nn.Module, path: Path) -> None:
    _write(saved_tensors(model).items(), path)
    if isinstance(model, Backbone):
        model.export(path.parent)


def write_personal_models(run: Simulation, path: Path) -> None:
    """Each tensor in which a client's model differs from the saved one, as `CLIENT/NAME`."""
    if not (run.population.is_personalised and run.may_store_clients):
        return
    saved, layout = saved_tensors(run.model()), run.workload.whole().layout
    _write(
        (
            (f"{client}/{name}", tensor)
            for client in run.population.ids
            for name, tensor in layout.named(
                run.population.personal_model(client, run.server.model)
            ).items()
            if not torch.equal(tensor, saved[name])
        ),
        path,
    )


def _write(tensors: Iterable[tuple[str, Tensor]], path: Path) -> None:
    """`np.savez` would trip on a tensor that is named `file`."""
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, tensor in tensors:
            exact = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, exact.cpu().numpy(), allow_pickle=False)
