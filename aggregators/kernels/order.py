"""Order statistics of each column."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from byzlab.core.compiling import is_read_in_place, suits_compiled
from byzlab.core.matrices import empty_matrix, reduce_columns, run_on_column_blocks, take_rows

_EXCHANGES_PAY_UP_TO = 16  # rows


def reduce_sorted(
    matrix: Tensor, reduce: Callable[[Tensor], Tensor], rows: np.ndarray | None = None
) -> Tensor:
    """`reduce` takes `[width, n]`, each row a sorted column of the matrix, and gives `[width]`.

    With `rows`, only the rows at those positions take part.
    """
    index = slice(None) if rows is None else torch.as_tensor(rows, device=matrix.device)
    return reduce_columns(matrix, lambda block: reduce(sorted_rows(block[index].T)))


def sorted_rows(values: Tensor) -> Tensor:
    if values.device.type != "cpu" or values.dtype == torch.bfloat16:
        return values.contiguous().sort(dim=1).values
    copy = values.numpy().copy()
    copy.sort(axis=1)  # NumPy's vectorised sort is several times faster than torch's.
    return torch.as_tensor(copy)


def middle(columns: Tensor) -> Tensor:
    """The median of each sorted row: for even n, the mean of the two middle values."""
    n = columns.shape[1]
    if n % 2:
        return columns[:, n // 2].clone()
    return columns[:, n // 2 - 1] / 2 + columns[:, n // 2] / 2


def coordinate_median(matrix: Tensor, rows: np.ndarray | None = None) -> Tensor:
    if suits_compiled(matrix):
        n = len(matrix if rows is None else rows)
        return _compiled_mean_of_ranks(matrix, range((n - 1) // 2, n // 2 + 1), rows)
    return reduce_sorted(matrix, middle, rows)


def trimmed_mean(matrix: Tensor, trim: int) -> Tensor:
    return mean_of_ranks(matrix, range(trim, len(matrix) - trim))


def mean_of_ranks(matrix: Tensor, ranks: range) -> Tensor:
    """Each column's mean over the values that have these ranks, from 0 for the lowest."""
    if suits_compiled(matrix):
        return _compiled_mean_of_ranks(matrix, ranks)
    shares = matrix.new_full((len(ranks),), 1 / len(ranks))
    return reduce_sorted(matrix, lambda columns: columns[:, ranks.start : ranks.stop] @ shares)


def stacked_mean_of_ranks(table: Tensor, index: np.ndarray, ranks: range) -> Tensor:
    """`mean_of_ranks` for each matrix of `table[index]`, for a `[k, n]` index."""
    (k, n), d = index.shape, table.shape[1]
    if is_read_in_place(table):
        means = empty_matrix(k, table)
        for rows, out in zip(index, means, strict=True):
            _compiled_mean_of_ranks(table, ranks, rows, out)
        return means
    stack = take_rows(table, index.T)
    if n > _EXCHANGES_PAY_UP_TO or not stack.is_cpu:
        return mean_of_ranks(stack.view(n, k * d), ranks).view(k, d)
    rows = list(stack)
    for phase in range(n if len(ranks) < n else 0):  # an odd-even transposition sort
        for at in range(phase % 2, n - 1, 2):
            one, other = rows[at : at + 2]
            rows[at : at + 2] = torch.minimum(one, other), torch.maximum(one, other)
    mean = rows[ranks.start] / len(ranks)
    for rank in ranks[1:]:
        mean.add_(rows[rank], alpha=1 / len(ranks))
    return mean


def mean_near_median(matrix: Tensor, kept: int, rows: np.ndarray | None = None) -> Tensor:
    """Each column's mean over the `kept` values nearest its median; the lower value wins a tie."""
    n = len(matrix if rows is None else rows)
    # Those values are a run of the sorted column. Row s here averages the run that starts at s.
    runs = matrix.new_full((n - kept + 1, n), 1 / kept).triu().tril(kept - 1)

    def reduce(columns: Tensor) -> Tensor:
        median = middle(columns)[:, None]
        starts = (median - columns[:, : n - kept] > columns[:, kept:] - median).sum(dim=1)
        return runs.index_select(0, starts).mul_(columns).sum(dim=1)

    return reduce_sorted(matrix, reduce, rows)


def sign_sums(matrix: Tensor) -> Tensor:
    """Each column's count of positive values minus its count of negative ones, as float32."""
    return reduce_columns(matrix, lambda block: block.sign().sum(dim=0, dtype=torch.float32))


def _compiled_mean_of_ranks(
    matrix: Tensor, ranks: range, rows: np.ndarray | None = None, out: Tensor | None = None
) -> Tensor:
    from byzlab.kernels.ranks import mean_of_ranks

    positions = np.arange(len(matrix))[slice(None) if rows is None else rows]
    means = matrix.new_empty(matrix.shape[1]) if out is None else out
    kernel = partial(mean_of_ranks, matrix.numpy(), positions, ranks, means.numpy())
    run_on_column_blocks(matrix[: len(positions)], kernel)
    return means
