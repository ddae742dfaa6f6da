"""Inner products of the rows of a contiguous `[n, d]` matrix."""

import numpy as np

from byzlab.kernels.jit import entry
from byzlab.kernels.layers import aligned_floats
from byzlab.kernels.products import PACKED_STRIDE, STRETCH, add_row_products
from byzlab.kernels.simd import address, shift
from byzlab.kernels.tables import copy

_SAMPLED_COLUMNS = 16


def upper_products(matrix: np.ndarray, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Of these rows over these columns, added up in float64. Only the upper triangle is whole."""
    products = np.zeros((len(rows), len(rows)))
    _add_products(matrix, rows, start, stop, products, aligned_floats(len(rows) * PACKED_STRIDE))
    return products


def originals(matrix: np.ndarray) -> list[int]:
    """For each row, an earlier one that it equals, or itself. It takes at most one pass."""
    samples = matrix[:, :: max(1, matrix.shape[1] // _SAMPLED_COLUMNS)].copy()
    first_with: dict[bytes, int] = {}
    alike = [first_with.setdefault(sample.tobytes(), row) for row, sample in enumerate(samples)]
    return [
        other if other == row or np.array_equal(matrix[row], matrix[other]) else row
        for row, other in enumerate(alike)
    ]


@entry
def _add_products(
    matrix: np.ndarray, rows: np.ndarray, start: int, stop: int, out: np.ndarray, copies: np.ndarray
) -> None:
    n, width, packed = len(rows), matrix.shape[1], address(copies)
    for first in range(start, stop, STRETCH):
        count, columns = min(STRETCH, stop - first), shift(address(matrix), first)
        for k in range(n):  # Each row is read n / 4 times, which is quicker if it is aligned.
            copy(shift(columns, rows[k] * width), count, shift(packed, k * PACKED_STRIDE))
        add_row_products(packed, n, packed, n, count, PACKED_STRIDE, address(out), True)
