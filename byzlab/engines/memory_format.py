"""The channels-last format, in which convolutions run fastest, and where it is unsafe."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from byzlab.engines.copies import copy_of


def channels_last_copy(inputs: Tensor) -> Tensor:
    # Unlike `contiguous`, this restrides one-channel images too.
    return torch.empty_like(inputs, memory_format=torch.channels_last).copy_(inputs)


def with_filters_last(template: nn.Module) -> nn.Module:
    model = copy_of(template)
    for parameter in (p for p in model.parameters() if p.ndim == 4):
        parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
    return model


def crashes_channels_last(template: nn.Module, inputs: Tensor) -> bool:
    """torch 2.13 corrupts memory in two backward passes in that format, on a CPU.

    They are GroupNorm's, if its input needs no gradient, and a narrow, strided 1x1 convolution's.
    """
    with torch.enable_grad(), _GroupNorms() as norms:
        copy_of(template, training=True)(inputs.clone())
    return norms.have_constant_input or any(map(_is_narrow_and_strided, template.modules()))


class _GroupNorms(TorchFunctionMode):
    have_constant_input = False

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        outputs = func(*args, **(kwargs or {}))
        if func in (functional.group_norm, torch.group_norm) and args and outputs.requires_grad:
            self.have_constant_input |= not args[0].requires_grad
        return outputs


def _is_narrow_and_strided(layer: nn.Module) -> bool:
    return (
        isinstance(layer, nn.Conv2d)
        and layer.kernel_size == (1, 1)
        and layer.stride != (1, 1)
        and layer.in_channels < 16
    )
