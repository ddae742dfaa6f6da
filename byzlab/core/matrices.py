"""Allocating and walking `[n, d]` matrices without `[n, d]` temporaries."""

import weakref
from collections import deque
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from byzlab.core.threads import kernel_map, parallel_map

Result = TypeVar("Result")

_CPU_BLOCK_ELEMENTS = 1 << 18  # A block and its temporaries stay in a core's cache.
_GPU_BLOCK_ELEMENTS = 1 << 27
_NEVER_SPLIT_ELEMENTS = 1 << 12  # torch keeps so small an operation on one thread.
_RECYCLED_FROM_BYTES = 1 << 20
_ALIGNMENT = 64  # BLAS can round differently on differently aligned memory.

_spare_memory: deque[np.ndarray] = deque(maxlen=2)


def empty_matrix(rows: int, like: Tensor) -> Tensor:
    """An uninitialised matrix as wide as `like`, with its dtype and device.

    Faulting in fresh pages costs more than a round's arithmetic, so the memory of a matrix is
    used again once the last tensor that views it has gone.
    """
    columns = like.shape[-1]
    size = rows * columns * like.element_size()
    if not like.is_cpu or size < _RECYCLED_FROM_BYTES:
        return like.new_empty(rows, columns)
    memory = _take_spare(size + _ALIGNMENT)
    start = -memory.ctypes.data % _ALIGNMENT
    lease = memory[start : start + size]
    weakref.finalize(lease, _spare_memory.append, memory)
    return torch.from_numpy(lease).view(like.dtype).view(rows, columns)


def _take_spare(size: int) -> np.ndarray:
    while True:
        try:
            memory = _spare_memory.pop()
        except IndexError:
            return np.empty(size, np.uint8)
        if size <= len(memory) <= 2 * size:
            return memory


def column_blocks(matrix: Tensor) -> list[slice]:
    """Column ranges that cover the matrix."""
    rows, columns = matrix.shape
    elements = _CPU_BLOCK_ELEMENTS if matrix.device.type == "cpu" else _GPU_BLOCK_ELEMENTS
    width = max(64, elements // max(rows, 1) // 64 * 64)
    return [slice(start, min(start + width, columns)) for start in range(0, columns, width)]


def map_column_blocks(matrix: Tensor, work: Callable[[slice], Result]) -> list[Result]:
    if matrix.numel() <= _NEVER_SPLIT_ELEMENTS:  # Handing it to a thread costs more than the work.
        return list(map(work, column_blocks(matrix)))
    return parallel_map(work, column_blocks(matrix), matrix.device)


def run_on_column_blocks(matrix: Tensor, kernel: Callable[[int, int], None]) -> None:
    """Call a compiled kernel with each block's first column and its end."""
    kernel_map(lambda block: kernel(block.start, block.stop), column_blocks(matrix))


def reduce_columns(matrix: Tensor, reduce: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a column-wise function, from `[n, width]` to `[..., width]`, block by block."""
    return torch.cat(map_column_blocks(matrix, lambda block: reduce(matrix[:, block])), dim=-1)


def take_rows(matrix: Tensor, rows: np.ndarray) -> Tensor:
    """A copy of `matrix[rows]`, in recycled memory, and without waiting for a GPU."""
    index = torch.from_numpy(rows.ravel()).to(matrix.device, torch.long, non_blocking=True)
    out = None if matrix.requires_grad else empty_matrix(rows.size, matrix)
    taken = torch.index_select(matrix, 0, index, out=out)
    return taken if rows.ndim == 1 else taken.view(*rows.shape, -1)


def fill_rows(matrix: Tensor, rows: np.ndarray, values: Tensor) -> None:
    """`matrix[rows] = values`, which copies element by element and waits for a GPU."""
    if all(t.is_cpu and t.dtype == torch.float32 and not t.requires_grad for t in (matrix, values)):
        matrix.numpy()[rows] = values.expand(len(rows), matrix.shape[1]).numpy()
        return
    for row, value in zip(rows.tolist(), values.expand(len(rows), matrix.shape[1]), strict=True):
        matrix[row].copy_(value)


def finite_rows(matrix: Tensor) -> np.ndarray:
    """Whether each row is free of NaN and infinity."""
    finite = np.isfinite(matrix.detach().sum(dim=1).double().cpu().numpy())
    if not finite.all():  # A sum of huge finite values overflows too.
        extremes = torch.stack([matrix.detach().amin(dim=1), matrix.detach().amax(dim=1)])
        return extremes.isfinite().all(dim=0).cpu().numpy()
    return finite
