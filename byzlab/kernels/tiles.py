"""Reading and writing `TILE` floats of a row that may end sooner."""

import numpy as np

from byzlab.kernels.jit import inlined
from byzlab.kernels.layers import TILE
from byzlab.kernels.simd import Pointer, Vector, load, prefetch, store, zeros


@inlined
def copy_tile(row: Pointer, count: int, out: Pointer) -> None:
    """Zeros follow the first `count`."""
    if count == TILE:
        store(out, 0, load(row, 0, zeros(TILE)))
        _look_ahead(row)
    else:
        for at in range(TILE):
            out[at] = row[at] if at < count else np.float32(0)


@inlined
def store_first(out: Pointer, values: Vector, count: int, spill: Pointer) -> None:
    if count == TILE:
        store(out, 0, values)
        _look_ahead(out)
    else:
        store(spill, 0, values)
        for at in range(count):
            out[at] = spill[at]


@inlined
def _look_ahead(row: Pointer) -> None:
    """The CPU can't follow so many rows by itself."""
    prefetch(row, 2 * TILE)
    prefetch(row, 2 * TILE + TILE // 2)
