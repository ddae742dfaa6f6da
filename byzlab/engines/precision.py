"""Mixed precision: the forward pass in bfloat16, and all else in the weights' own type."""

from typing import Any

import torch
from torch import Tensor, nn


def with_precision(model: nn.Module, precision: str) -> nn.Module:
    """Changes a copy that is to be trained. Its evaluation stays as it was."""
    if precision == "bfloat16":
        model.register_forward_pre_hook(_enter)
        model.register_forward_hook(_leave, always_call=True)
    return model


def _enter(model: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    if model.training:
        # A cached cast would outlive the optimiser's step.
        scope = torch.autocast(inputs[0].device.type, torch.bfloat16, cache_enabled=False)
        vars(model)["_autocast"] = scope.__enter__()


def _leave(model: nn.Module, _: Any, outputs: Any) -> Any:
    if (scope := vars(model).pop("_autocast", None)) is None:
        return outputs
    scope.__exit__(None, None, None)
    return outputs.float() if isinstance(outputs, Tensor) else outputs
