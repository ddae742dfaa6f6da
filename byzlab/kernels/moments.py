"""The mean and deviation of the columns `start:stop` of a contiguous `[n, d]` matrix."""

import numpy as np

from byzlab.kernels.jit import entry, inlined
from byzlab.kernels.simd import Pointer, address, shift

_STRETCH = 1024  # The second pass over so many columns finds its values in the cache.


@entry
def moments(matrix: np.ndarray, rows: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    """`out[0]` gets the mean of these rows, and `out[1]` their sample deviation."""
    n, width = len(rows), matrix.shape[1]
    for first in range(start, stop, _STRETCH):
        count, columns = min(_STRETCH, stop - first), shift(address(matrix), first)
        means, squares = shift(address(out), first), shift(address(out), width + first)
        for at in range(count):
            means[at] = squares[at] = 0
        for k in range(0, n - 3, 4):
            a, b, c, d = _four_rows(columns, width, rows, k)
            for at in range(count):
                means[at] = means[at] + a[at] + b[at] + c[at] + d[at]
        for k in range(n - n % 4, n):
            a = shift(columns, rows[k] * width)
            for at in range(count):
                means[at] += a[at]
        for at in range(count):
            means[at] /= np.float32(n)
        for k in range(0, n - 3, 4):
            a, b, c, d = _four_rows(columns, width, rows, k)
            for at in range(count):
                mean = means[at]
                w, x, y, z = a[at] - mean, b[at] - mean, c[at] - mean, d[at] - mean
                squares[at] = squares[at] + w * w + x * x + y * y + z * z
        for k in range(n - n % 4, n):
            a = shift(columns, rows[k] * width)
            for at in range(count):
                squares[at] += (a[at] - means[at]) * (a[at] - means[at])
        for at in range(count):
            squares[at] = np.sqrt(squares[at] / np.float32(max(1, n - 1)))


@inlined
def _four_rows(
    columns: Pointer, width: int, rows: np.ndarray, k: int
) -> tuple[Pointer, Pointer, Pointer, Pointer]:
    a, b = shift(columns, rows[k] * width), shift(columns, rows[k + 1] * width)
    return a, b, shift(columns, rows[k + 2] * width), shift(columns, rows[k + 3] * width)
