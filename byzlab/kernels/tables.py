"""Moving values by an index table, in which -1 stands for a zero."""

import numpy as np

from byzlab.kernels.jit import kernel
from byzlab.kernels.simd import Pointer


@kernel
def gather(values: Pointer, table: Pointer, count: int, out: Pointer) -> None:
    for at in range(count):
        out[at] = values[table[at]] if table[at] >= 0 else np.float32(0)


@kernel
def scatter(values: Pointer, table: Pointer, count: int, out: Pointer) -> None:
    for at in range(count):
        if table[at] >= 0:
            out[table[at]] = values[at]


@kernel
def clear(values: Pointer, count: int) -> None:
    for at in range(count):
        values[at] = 0


@kernel
def copy(values: Pointer, count: int, out: Pointer) -> None:
    for at in range(count):
        out[at] = values[at]
