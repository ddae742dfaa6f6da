"""Norms, inner products and distances between rows, as float64 NumPy arrays."""

import numpy as np
import torch
from torch import Tensor

from aggregators.kernels.order import coordinate_median
from byzlab.core.matrices import column_blocks, map_column_blocks
from byzlab.core.threads import parallel_map

# Rounding in a Gram matrix grows with the rows' squared norms. It is accepted while they are
# within this factor of the squared distances that matter.
_TOLERATED_OFFSET = 64
_ALWAYS_EXACT_BELOW = 1 << 16  # elements
# Squares below this have lost digits to underflow in float32.
_SMALLEST_TRUSTED_SQUARE = 1e-25


def row_norms(matrix: Tensor, centre: Tensor | None = None) -> np.ndarray:
    """Each row's Euclidean distance from `centre`, or from zero."""

    def squares(block: slice) -> Tensor:
        rows = matrix[:, block] if centre is None else matrix[:, block] - centre[block]
        return torch.linalg.vector_norm(rows, dim=1).double().square()

    squared = torch.stack(map_column_blocks(matrix, squares)).sum(dim=0).cpu().numpy()
    norms = np.sqrt(squared)
    for row in np.flatnonzero(~np.isfinite(squared) | (squared < _SMALLEST_TRUSTED_SQUARE)):
        difference = matrix[row].double() - (0 if centre is None else centre.double())
        if largest := float(difference.abs().max()):
            norms[row] = largest * float((difference / largest).norm())
    return norms


def gram(matrix: Tensor) -> np.ndarray:
    """`[n, n]` inner products."""
    if matrix.numel() >= _ALWAYS_EXACT_BELOW and matrix.dtype == torch.float32:
        products = _gram(matrix, torch.float32)
        if (
            np.isfinite(products).all()
            and np.median(products.diagonal()) > _SMALLEST_TRUSTED_SQUARE
        ):
            return products
    return _gram(matrix, torch.float64)


def squared_distances(matrix: Tensor) -> np.ndarray:
    """`[n, n]`, accurate among the majority whatever offset they share or the others hold."""
    if matrix.numel() >= _ALWAYS_EXACT_BELOW:
        products = gram(matrix)
        distances = _distances(products)
        spreads = np.median(distances, axis=1)
        central = int(spreads.argmin())
        if products[central, central] <= _TOLERATED_OFFSET * spreads[central]:
            return distances
    return _distances(_gram(matrix, torch.float64, centred=True))


def cosines(matrix: Tensor, direction: Tensor) -> np.ndarray:
    """Each row's cosine with `direction`; 0 where either is zero."""
    unit = direction.double() / (row_norms(direction[None])[0] or 1.0)
    parts = map_column_blocks(matrix, lambda block: matrix[:, block].double() @ unit[block])
    products, norms = torch.stack(parts).sum(dim=0).cpu().numpy(), row_norms(matrix)
    return np.divide(products, norms, out=np.zeros_like(norms), where=norms > 0)


def _gram(matrix: Tensor, dtype: torch.dtype, centred: bool = False) -> np.ndarray:
    n, d = matrix.shape
    # A few long stripes, not every block, so that the partial sums take little memory.
    stripes = max(1, min(8, d // (4 * n)))
    bounds = np.linspace(0, d, stripes + 1).astype(int)

    def stripe_products(stripe: int) -> Tensor:
        columns = matrix[:, bounds[stripe] : bounds[stripe + 1]]
        total = torch.zeros(n, n, dtype=torch.float64, device=matrix.device)
        for block in column_blocks(columns):
            rows = columns[:, block].to(dtype)
            if centred:
                rows = rows - coordinate_median(columns[:, block])
            total += rows @ rows.T
        return total

    parts = parallel_map(stripe_products, range(stripes), matrix.device)
    products = sum(parts[1:], parts[0]).cpu().numpy()
    return products / 2 + products.T / 2


def _distances(products: np.ndarray) -> np.ndarray:
    norms = products.diagonal()
    with np.errstate(over="ignore", invalid="ignore"):
        distances = norms[:, None] + norms[None, :] - 2 * products
    distances[np.isnan(distances)] = np.inf  # float64 rows can overflow even here
    np.fill_diagonal(distances, 0)
    return distances.clip(min=0)
