"""Order statistics of each column."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from byzlab.core.matrices import reduce_columns


def reduce_sorted(matrix: Tensor, reduce: Callable[[Tensor], Tensor]) -> Tensor:
    """`reduce` takes `[width, n]`, each row a sorted column of the matrix, and gives `[width]`."""
    return reduce_columns(matrix, lambda block: reduce(_sorted_columns(block)))


def _sorted_columns(block: Tensor) -> Tensor:
    if block.device.type != "cpu" or block.dtype == torch.bfloat16:
        return block.T.contiguous().sort(dim=1).values
    columns = np.array(block.numpy().T, order="C")
    columns.sort(axis=1)  # NumPy's vectorised sort is several times faster than torch's.
    return torch.from_numpy(columns)


def middle(columns: Tensor) -> Tensor:
    """The median of each sorted row: for even n, the mean of the two middle values."""
    n = columns.shape[1]
    if n % 2:
        return columns[:, n // 2].clone()
    return columns[:, n // 2 - 1] / 2 + columns[:, n // 2] / 2


def coordinate_median(matrix: Tensor) -> Tensor:
    return reduce_sorted(matrix, middle)


def trimmed_mean(matrix: Tensor, trim: int) -> Tensor:
    kept = len(matrix) - 2 * trim
    shares = matrix.new_full((kept,), 1 / kept)
    return reduce_sorted(matrix, lambda columns: columns[:, trim : trim + kept] @ shares)
