"""Choosing the device."""

import os

import torch

from byzlab.errors import InputError


def open_device(name: str) -> torch.device:
    """The device, set up so that a seed gives the same bits every time."""
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f"device must be cpu, cuda or cuda:N, not '{name}'")
    if device.type == "cuda":
        if (device.index or 0) >= (found := torch.cuda.device_count()):
            raise InputError(f"device={name} is not available: torch finds {found} CUDA devices")
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.backends.cudnn.deterministic = True
        torch.backends.cudnn.benchmark = False
        # TF32 keeps 10 of float32's 23 bits, and cuDNN uses it unless told not to.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    return device
