"""Linear combinations of rows."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from byzlab.core.matrices import empty_matrix, map_column_blocks


def normalised(weights: ArrayLike | Tensor) -> np.ndarray:
    """Weights that sum to 1, or all zeros."""
    values = torch.as_tensor(weights, dtype=torch.float64).cpu().numpy()
    if not values.any():
        return values
    scaled = values / values.max()  # The sum of inflated sizes could overflow.
    return scaled / scaled.sum()


def weighted_mean(matrix: Tensor, weights: ArrayLike) -> Tensor:
    """Zero if every weight is."""
    return combine(matrix, normalised(weights))


def combine(matrix: Tensor, coefficients: np.ndarray) -> Tensor:
    """`coefficients @ matrix`, for `[n]` or `[m, n]` coefficients."""
    magnitudes = np.abs(coefficients[coefficients != 0])
    # The factor that clips a row of 1e38 lies below float32's normal range.
    is_delicate = magnitudes.size > 0 and magnitudes.min() < torch.finfo(matrix.dtype).tiny
    dtype = torch.float64 if is_delicate else matrix.dtype
    factors = torch.tensor(np.atleast_2d(coefficients), dtype=dtype, device=matrix.device)
    result = empty_matrix(len(factors), matrix)

    def multiply(block: slice) -> None:
        if is_delicate:
            result[:, block] = factors @ matrix[:, block].double()
        else:
            torch.mm(factors, matrix[:, block], out=result[:, block])

    map_column_blocks(matrix, multiply)
    return result if coefficients.ndim == 2 else result[0]
