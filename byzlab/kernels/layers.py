"""How a model is described to the kernels: one record for each layer, and a pool of index tables.

A batch's activations lie in one arena, layer after layer, and their gradients in another like it.
Images are held as [height, width, channels].
"""

from typing import Any, TypeAlias

import numpy as np
import torch

Layer: TypeAlias = Any  # a record of `LAYER`

LANES = 16 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8  # floats in a register
CACHE_LINE = 16  # floats
PAIR = 2 * LANES
TILE = 3 * LANES  # Four such vectors and their operands fill AVX2's sixteen registers.
BAND = 4 * TILE
WIDE_PIECE = 2 * CACHE_LINE

LINEAR, CONVOLUTION, RELU, DROPOUT, ARRANGE = range(5)

_INTEGERS = (
    "kind",
    "inputs",  # floats per sample
    "outputs",
    "source",  # where they lie in the arena, per sample
    "target",
    "weight",  # where the parameters lie in the flat weights
    "bias",
    "learns_before",  # whether an earlier layer needs the gradient of this one's input
    "table",  # arrange: each output's input, or -1; dropout: each value's draw
    # Dropout
    "draws",  # per sample
    "threshold",  # a value is kept if its hash is no less
    "key",  # the position of the layer's key
    # Convolution
    "channels",
    "depth",  # channels, rounded up to whole registers
    "height",  # of the output, after any pooling
    "width",
    "pooled",
    "by_winograd",
    "winners",  # where the arena notes which input patch gave each pooled value
    "pixel",  # floats from one input pixel to the next
    "row",
    "taps",  # input values in a patch
    "tap_table",  # their offsets from its corner
    "block_table",  # the widths of the blocks of channels
    "forward_table",  # the weights by block: a row of biases, then one for each tap
    "patch",  # floats in a patch, when it is cut into pieces of whole registers
    "piece",  # floats in a piece
    "piece_table",  # their offsets from the corner; they come in threes
    "backward_table",  # the weights by channel, laid out as a patch's pieces
    "strip",  # output rows whose inputs fit in the first-level cache
)
LAYER = np.dtype([*((name, np.int64) for name in _INTEGERS), ("scale", np.float32)], align=True)


def mixing_scratch(rows: int, outs: int) -> int:
    """The floats that it takes to mix so many rows into so many others."""
    return (rows + 1) * (BAND + 2 * outs)


def aligned_floats(count: int) -> np.ndarray:
    """Uninitialised. A register that is split over two cache lines loads slowly."""
    memory = np.empty(count + CACHE_LINE, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:count]
