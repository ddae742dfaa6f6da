"""Inner products of the rows of a contiguous `[n, d]` matrix."""

import numpy as np

from byzlab.kernels.jit import entry
from byzlab.kernels.products import add_row_products
from byzlab.kernels.simd import address, shift

_SAMPLED_COLUMNS = 16


def upper_products(matrix: np.ndarray, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Of these rows over these columns, added up in float64. Only the upper triangle is whole."""
    products = np.zeros((len(rows), len(rows)))
    _add_products(matrix, rows, start, stop, products)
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
    matrix: np.ndarray, rows: np.ndarray, start: int, stop: int, out: np.ndarray
) -> None:
    n, width, columns = len(rows), matrix.shape[1], shift(address(matrix), start)
    add_row_products(columns, n, columns, n, stop - start, width, address(out), address(rows))
