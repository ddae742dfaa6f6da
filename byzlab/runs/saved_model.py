"""The final model as a file that needs only NumPy to be read."""

import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import nn

from byzlab.core.files import replacing
from byzlab.core.layout import saved_tensors
from byzlab.models.backbone import Backbone


def write_model(model: nn.Module, path: Path) -> None:
    """Every tensor of its `state_dict`. `np.savez` would trip on one that is named `file`."""
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, tensor in saved_tensors(model).items():
            exact = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, exact.cpu().numpy(), allow_pickle=False)
    if isinstance(model, Backbone):
        model.export(path.parent)
