"""Norms, inner products and distances between rows, as float64 NumPy arrays."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from byzlab.core.compiling import suits_compiled
from byzlab.core.matrices import column_blocks, map_column_blocks
from byzlab.core.threads import kernel_map, parallel_map

from .order import coordinate_median

# Rounding in a Gram matrix grows with the rows' squared norms. It is accepted while they are
# within this factor of the squared distances that matter.
_TOLERATED_OFFSET = 64
_ALWAYS_CENTRED_BELOW, _ALWAYS_EXACT_BELOW = 1 << 12, 1 << 16  # elements
_LEAST_IN_A_STRIPE = 1 << 17  # elements
_SYMMETRY_PAYS_FROM = 64  # rows
# Squares below this have lost digits to underflow in float32.
_SMALLEST_TRUSTED_SQUARE = 1e-25
_ROUNDING = 1e-14


def stack_by_block(matrix: Tensor, work: Callable[[slice], Tensor]) -> Tensor:
    """`[blocks, n]` float64, from a number for each row in each block of columns.

    Separate small results would lie between the blocks' freed temporaries, and the
    allocator would then hold as much memory as all of those together.
    """
    blocks = column_blocks(matrix)
    results = matrix.new_empty(len(blocks), len(matrix), dtype=torch.float64)

    def fill(at: int) -> None:
        results[at] = work(blocks[at])

    parallel_map(fill, range(len(blocks)), matrix.device)
    return results


def row_norms(matrix: Tensor, centre: Tensor | None = None) -> np.ndarray:
    """Each row's Euclidean distance from `centre`, or from zero."""

    def squares(block: slice) -> Tensor:
        rows = matrix[:, block] if centre is None else matrix[:, block] - centre[block]
        return torch.linalg.vector_norm(rows, dim=1).double().square()

    squared = stack_by_block(matrix, squares).sum(dim=0).cpu().numpy()
    norms = np.sqrt(squared)
    doubtful = ~np.isfinite(squared) | (squared < _SMALLEST_TRUSTED_SQUARE)
    if doubtful.any():
        norms[doubtful] = _rescaled_norms(matrix, np.flatnonzero(doubtful), centre)
    return norms


def gram(matrix: Tensor) -> np.ndarray:
    """`[n, n]` inner products."""
    if matrix.numel() >= _ALWAYS_EXACT_BELOW and matrix.dtype == torch.float32:
        products = _gram(matrix, torch.float32)
        if np.isfinite(products).all() and _median(products.diagonal()) > _SMALLEST_TRUSTED_SQUARE:
            return products
    return _gram(matrix, torch.float64)


def model_gram(deltas: Tensor, start: Tensor | None) -> np.ndarray:
    """`gram(start + deltas)`, expanded, since the sums would round the deltas' differences away."""
    if start is None:
        return gram(deltas)
    along = inner_products(deltas, start)
    return gram(deltas) + (along[:, None] + along[None, :]) + row_norms(start[None])[0] ** 2


def centred_gram(matrix: Tensor) -> np.ndarray:
    """`[n, n]` inner products about a point near the majority, so that no offset cancels in them.

    The point is unspecified: use them only for what a common shift leaves unchanged.
    """
    if matrix.numel() >= _ALWAYS_CENTRED_BELOW:
        products = gram(matrix)
        spreads = _median(distances_from_gram(products))
        central = int(spreads.argmin())
        if products[central, central] <= _TOLERATED_OFFSET * spreads[central]:
            return products
    return _gram(matrix, torch.float64, centred=True)


def squared_distances(matrix: Tensor) -> np.ndarray:
    """`[n, n]`, accurate among the majority whatever offset they share or the others hold."""
    return distances_from_gram(centred_gram(matrix))


def manhattan_sums(matrix: Tensor) -> np.ndarray:
    """Each row's sum of L1 distances to the others."""
    n = len(matrix)
    pairs = matrix.new_zeros(n * (n - 1) // 2, dtype=torch.float64)
    for block in column_blocks(matrix):
        rows = matrix[:, block].to(torch.promote_types(matrix.dtype, torch.float32)).contiguous()
        distances = torch.pdist(rows, p=1)
        pairs += distances if distances.isfinite().all() else torch.pdist(rows.double(), p=1)
    return sum(np.bincount(ends, pairs.cpu().numpy(), n) for ends in np.triu_indices(n, 1))  # type: ignore[return-value]


def inner_products(matrix: Tensor, vector: Tensor) -> np.ndarray:
    """Each row's inner product with `vector`."""
    vector = vector.double()
    parts = stack_by_block(matrix, lambda block: matrix[:, block].double() @ vector[block])
    return parts.sum(dim=0).cpu().numpy()


def cosines(matrix: Tensor, direction: Tensor) -> np.ndarray:
    """Each row's cosine with `direction`; 0 where either is zero."""
    unit = direction.double() / (row_norms(direction[None])[0] or 1.0)
    products, norms = inner_products(matrix, unit), row_norms(matrix)
    return np.divide(products, norms, out=np.zeros_like(norms), where=norms > 0)


def cosines_from_gram(products: np.ndarray) -> np.ndarray:
    """`[n, n]` cosines: 1 on the diagonal, and otherwise 0 for a zero row."""
    norms = np.sqrt(products.diagonal().clip(min=0))
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ratios = products / np.outer(norms, norms)
    ratios[~np.isfinite(ratios)] = 0
    np.fill_diagonal(ratios, 1)
    return ratios.clip(-1, 1)


def distances_from_gram(products: np.ndarray) -> np.ndarray:
    """`[..., n, n]` squared distances."""
    norms, rows = products.diagonal(axis1=-2, axis2=-1), np.arange(products.shape[-1])
    with np.errstate(over="ignore", invalid="ignore"):
        sums = norms[..., None] + norms[..., None, :]
        distances = sums - 2 * products
        distances[distances < _ROUNDING * sums] = 0  # Copies of a huge row are no distance apart.
    distances[~np.isfinite(distances)] = np.inf  # float64 rows can overflow even here
    distances[..., rows, rows] = 0
    return distances


def _rescaled_norms(matrix: Tensor, rows: np.ndarray, centre: Tensor | None) -> np.ndarray:
    """The slow way, for rows whose squares overflow or underflow."""
    index = torch.as_tensor(rows, device=matrix.device)

    def norms(values: Tensor) -> Tensor:
        largest = values.abs().amax(dim=1, keepdim=True)
        return largest * (values / largest).nan_to_num_().norm(dim=1, keepdim=True)

    def block_norms(block: slice) -> Tensor:
        values = matrix[:, block][index].double()
        return norms(values if centre is None else values - centre[block])

    return norms(torch.cat(map_column_blocks(matrix, block_norms), dim=1))[:, 0].cpu().numpy()


def _gram(matrix: Tensor, dtype: torch.dtype, centred: bool = False) -> np.ndarray:
    n, d = matrix.shape
    # A few long stripes, not every block, so that the partial sums take little memory.
    stripes = max(1, min(8, d // (4 * n), n * d // _LEAST_IN_A_STRIPE))
    bounds = np.linspace(0, d, stripes + 1).astype(int)
    split = n // 2 if n >= _SYMMETRY_PAYS_FROM else n  # The lower left quarter is a mirror image.

    def stripe_products(stripe: int) -> Tensor:
        columns = matrix[:, bounds[stripe] : bounds[stripe + 1]]
        total = torch.zeros(n, n, dtype=torch.float64, device=matrix.device)
        for block in column_blocks(columns):
            rows = columns[:, block].to(dtype)
            if centred:
                rows = rows - coordinate_median(columns[:, block])
            total[:split] += rows[:split] @ rows.T
            if split < n:
                total[split:, split:] += rows[split:] @ rows[split:].T
        return total

    if dtype == torch.float32 and suits_compiled(matrix):
        from byzlab.kernels.gram import originals, upper_products

        values = matrix.numpy()
        # Attackers mostly send copies of one row, which is multiplied only once.
        rows, places = np.unique(originals(values), return_inverse=True)
        sums = kernel_map(lambda ends: upper_products(values, rows, *ends), [*pairwise(bounds)])
        with np.errstate(over="ignore", invalid="ignore"):  # The callers then try float64.
            return _mirrored(sum(sums[1:], sums[0]))[np.ix_(places, places)]
    parts = parallel_map(stripe_products, range(stripes), matrix.device)
    return _mirrored(sum(parts[1:], parts[0]).cpu().numpy())


def _mirrored(upper: np.ndarray) -> np.ndarray:
    rows = np.arange(len(upper))
    return np.where(rows[:, None] <= rows, upper, upper.T)


def _median(values: np.ndarray) -> np.ndarray:
    """Along the last axis. On so few values, NumPy's own is mostly overhead."""
    ordered, n = np.sort(values), values.shape[-1]
    return ordered[..., (n - 1) // 2] / 2 + ordered[..., n // 2] / 2
