"""Linear combinations of rows."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from byzlab.core.compiling import suits_compiled
from byzlab.core.matrices import (
    empty_matrix,
    map_column_blocks,
    run_on_column_blocks,
)


def normalised(weights: ArrayLike | Tensor) -> np.ndarray:
    """Weights that sum to 1, or all zeros."""
    values = np.asanyarray(
        weights.cpu().double() if isinstance(weights, Tensor) else weights, float
    )
    if not values.any():
        return values
    scaled = values / values.max()  # The sum of inflated sizes could overflow.
    return scaled / scaled.sum()


def weighted_mean(matrix: Tensor, weights: ArrayLike) -> Tensor:
    """Zero if every weight is."""
    shares = normalised(weights)
    if np.count_nonzero(shares) == 1:
        return matrix[int(shares.argmax())].clone()
    return combine(matrix, shares)


def combine(matrix: Tensor, coefficients: np.ndarray) -> Tensor:
    """`coefficients @ matrix`, for `[n]` or `[m, n]` coefficients."""
    factors = _factors(np.atleast_2d(coefficients), matrix)
    result = empty_matrix(len(factors), matrix)

    if len(factors) > 1 and factors.dtype == matrix.dtype and suits_compiled(matrix):
        from byzlab.kernels.mixing import mixer

        kernel = mixer(factors.contiguous().numpy(), matrix.numpy(), result.numpy())
        run_on_column_blocks(matrix, kernel)
        return result

    def multiply(block: slice) -> None:
        if factors.dtype == matrix.dtype:
            torch.mm(factors, matrix[:, block], out=result[:, block])
        else:
            result[:, block] = factors @ matrix[:, block].double()

    map_column_blocks(matrix, multiply)
    return result if coefficients.ndim == 2 else result[0]


def scale_rows(matrix: Tensor, scales: np.ndarray, out: Tensor | None = None) -> Tensor:
    """Another matrix, with each row times its scale."""
    factors = _factors(scales[:, None], matrix)
    result = empty_matrix(len(matrix), matrix) if out is None else out
    map_column_blocks(
        matrix, lambda block: torch.mul(matrix[:, block], factors, out=result[:, block])
    )
    return result


def scaled_rows(matrix: Tensor, scales: np.ndarray) -> Iterator[Tensor]:
    """The rows of `scale_rows`, one at a time."""
    for row, factor in zip(matrix, _factors(scales[:, None], matrix), strict=True):
        yield (row * factor).to(matrix.dtype)


def clipping_scales(norms: np.ndarray, bound: np.ndarray | float) -> np.ndarray:
    """min(1, bound / norm), and 1 for a zero row."""
    return np.divide(bound, norms, out=np.ones_like(norms), where=norms > bound)


def _factors(coefficients: np.ndarray, matrix: Tensor) -> Tensor:
    # The factor that clips a row of 1e38 lies below float32's normal range.
    sizes, limits = np.abs(coefficients[coefficients != 0]), torch.finfo(matrix.dtype)
    fits = ((sizes >= limits.tiny) & (sizes <= limits.max)).all()
    dtype = matrix.dtype if fits else torch.float64
    return torch.tensor(coefficients, dtype=dtype, device=matrix.device)
