"""From a torch module to a program. Whatever the kernels would ignore is refused."""

import numpy as np
import torch
from torch import Tensor, nn

from byzlab.core.layout import Layout
from byzlab.engines.compiled.program import Program, ProgramWriter
from byzlab.engines.dense import leaves
from byzlab.engines.dropout import KeyedDropout
from byzlab.engines.side_effects import tampering
from byzlab.kernels.layers import CONVOLUTION, LINEAR

_LARGEST_IMAGE = 1 << 24  # Pooling notes its winners' offsets as floats.


class Untranslatable(Exception):
    pass


def translate(model: nn.Module, layout: Layout, inputs: Tensor) -> Program:
    """`inputs` are samples that the model is known to accept."""
    _require(inputs.device.type == "cpu", "it runs on the CPU only")
    dtypes = {inputs.dtype, *(parameter.dtype for parameter in model.parameters())}
    _require(dtypes == {torch.float32}, "it takes float32 inputs and weights only")
    if (obstacle := tampering(model)) is not None:
        raise Untranslatable(obstacle)
    pending, writer = list(leaves(model)), ProgramWriter(tuple(inputs.shape[1:]))
    while pending:
        name, layer = pending.pop(0)
        rank = writer.places.ndim
        if type(layer) is nn.Linear and rank == 1:
            writer.linear(len(layer.weight), *_offsets(name, layer, layout))
        elif type(layer) is nn.Conv2d and rank == 3 and _is_plain(layer):
            weight, bias = _offsets(name, layer, layout)
            weights = weight + np.arange(layer.weight.numel()).reshape(layer.weight.shape)
            writer.convolution(weights, bias, tuple(map(int, layer.padding)), _take_pool(pending))
        elif type(layer) is nn.ReLU:
            writer.relu()
        elif type(layer) is nn.Flatten and (layer.start_dim, layer.end_dim) == (1, -1):
            writer.flatten()
        elif isinstance(layer, KeyedDropout) and layer.p < 1:
            writer.dropout(layer.p, layer.threshold, rank + 1 - layer.drawn_dimensions(rank + 1))
        else:
            raise Untranslatable(f"it can't run {name or 'the model'}, a {type(layer).__name__}")
    program = writer.finish(layout.size)
    _require(program.layers["inputs"].max() < _LARGEST_IMAGE, "a layer's input is too large")
    weighted = np.isin(program.layers["kind"], (LINEAR, CONVOLUTION)).sum()
    _require(len(layout.shapes) == 2 * weighted, "the model has a parameter that no layer uses")
    return program


def _offsets(name: str, layer: nn.Linear | nn.Conv2d, layout: Layout) -> tuple[int, int]:
    """Where the layer's weight and bias start. The layout has a tied one under its first name."""
    names = [f"{name}.{part}".lstrip(".") for part in ("weight", "bias")]
    _require(
        set(names) <= set(layout.slices), f"{name} has no trainable weight and bias of its own"
    )
    _require(layout.shapes[names[1]] == layer.weight.shape[:1], f"{name} broadcasts its bias")
    return layout.slices[names[0]].start, layout.slices[names[1]].start


def _is_plain(layer: nn.Conv2d) -> bool:
    settings = layer.stride, layer.dilation, layer.groups, layer.padding_mode
    return settings == ((1, 1), (1, 1), 1, "zeros") and not isinstance(layer.padding, str)


def _take_pool(pending: list[tuple[str, nn.Module]]) -> bool:
    """Remove a 2x2 max pool that comes next, or after a ReLU, which it commutes with."""
    position = int(bool(pending) and type(pending[0][1]) is nn.ReLU)
    if position < len(pending) and type(pool := pending[position][1]) is nn.MaxPool2d:
        sizes = pool.kernel_size, pool.stride, pool.padding, pool.dilation
        is_two_by_two = all(
            np.all(np.equal(*pair)) for pair in zip(sizes, (2, 2, 0, 1), strict=True)
        )
        if is_two_by_two and not pool.ceil_mode:
            del pending[position]
            return True
    return False


def _require(holds: bool, obstacle: str) -> None:
    if not holds:
        raise Untranslatable(obstacle)
