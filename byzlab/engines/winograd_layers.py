"""Winograd's kernel in place of torch's, for the 3x3 convolutions of a model that torch runs."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from byzlab.kernels.layers import CACHE_LINE

_TILE = 4  # pixels each way
_FEWEST_TILES = 8  # The kernel multiplies so many at a time.


def fits_winograd(layer: nn.Module) -> bool:
    return (
        type(layer) is nn.Conv2d
        and layer.kernel_size == (3, 3)
        and layer.stride == layer.dilation == (1, 1)
        and layer.padding in ("same", "valid", (0, 0), (1, 1))
        and (layer.groups, layer.padding_mode) == (1, "zeros")
        and layer.in_channels % CACHE_LINE == layer.out_channels % CACHE_LINE == 0
    )


def with_winograd(model: nn.Module) -> nn.Module:
    """Changes a copy that runs on a CPU, outside `vmap`, and is differentiated at most once."""
    for layer in filter(fits_winograd, model.modules()):
        layer.__class__ = _WinogradConv2d
    return model


class _WinogradConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if torch._C._are_functorch_transforms_active():  # The model calls `vmap` itself.
            return super().forward(input)
        padding, filters = int(self.padding in ("same", (1, 1))), self.weight
        # With a bias of 0, a blank region gives exactly 0, and rounding would switch its ReLUs on.
        has_zeros = self.bias is not None and not self.bias.detach().all()
        if has_zeros or not _is_faster(input, filters, padding):
            return super().forward(input)
        images, filters = (
            v.contiguous(memory_format=torch.channels_last) for v in (input, filters)
        )
        outputs: Tensor = _Convolution.apply(images, filters, padding)
        return outputs if self.bias is None else outputs.add_(self.bias[:, None, None])


def _is_faster(images: Tensor, filters: Tensor, padding: int) -> bool:
    """Whether the kernel takes them, and still halves the multiplications in whole tiles."""
    is_plain = images.dtype == filters.dtype == torch.float32 and images.ndim == 4
    if not is_plain or images.shape[1] != filters.shape[1] or torch.is_autocast_enabled("cpu"):
        return False
    height, width = (max(0, side + 2 * padding - 2) for side in images.shape[2:])
    tiles = max(_FEWEST_TILES, len(images) * -(-height // _TILE) * -(-width // _TILE))
    return 2 * 36 * tiles <= 9 * len(images) * height * width


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, images: Tensor, filters: Tensor, padding: int) -> Tensor:
        context.save_for_backward(images, filters)
        context.padding = padding
        return _convolved(images, filters, padding, is_backward=False)

    @staticmethod
    @once_differentiable
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        from byzlab.kernels.winograd_4x4 import filter_gradient

        (images, filters), padding = context.saved_tensors, context.padding
        slopes = slopes.contiguous(memory_format=torch.channels_last)
        of_images = of_filters = None
        if context.needs_input_grad[0]:
            of_images = _convolved(slopes, filters, 2 - padding, is_backward=True)
        if context.needs_input_grad[1]:
            of_filters = torch.empty_like(filters, memory_format=torch.channels_last)
            tables = _tables(images.shape[1:], slopes.shape[1:], padding)
            filter_gradient(*map(_array, (images, slopes, of_filters)), *tables, _scratch(images))
        return of_images, of_filters, None


def _convolved(images: Tensor, filters: Tensor, padding: int, is_backward: bool) -> Tensor:
    from byzlab.kernels.winograd_4x4 import convolve

    sides = (side + 2 * padding - 2 for side in images.shape[2:])
    shape = len(images), filters.shape[is_backward], *sides
    out = torch.empty(shape, dtype=images.dtype, memory_format=torch.channels_last)
    tables = _tables(images.shape[1:], out.shape[1:], padding)
    convolve(*map(_array, (images, filters, out)), *tables, _scratch(images), is_backward)
    return out


def _array(values: Tensor) -> np.ndarray:
    """A `[samples, pixels, channels]` view of a tensor in the channels-last format."""
    return values.detach().permute(0, 2, 3, 1).view(len(values), -1, values.shape[1]).numpy()


def _scratch(images: Tensor) -> np.ndarray:
    from byzlab.kernels.winograd_4x4 import scratch_size

    return images.new_empty(scratch_size(images.shape[1])).numpy()


@cache
def _tables(given: torch.Size, made: torch.Size, padding: int) -> tuple[np.ndarray, np.ndarray]:
    """For each tile of an image, the offsets of what it reads and writes; -1 beyond an edge."""
    tops, lefts = (np.arange(0, side, _TILE) for side in made[1:])

    def offsets(shape: torch.Size, start: int, side: int) -> np.ndarray:
        channels, height, width = shape
        top, left, y, x = np.ix_(tops, lefts, np.arange(side), np.arange(side))
        y, x = top + y + start, left + x + start
        is_inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        return np.where(is_inside, (y * width + x) * channels, -1).reshape(-1, side * side)

    return offsets(given, -padding, _TILE + 2), offsets(made, 0, _TILE)
