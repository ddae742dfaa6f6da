"""Each column's mean and deviation."""

import numpy as np
import torch
from torch import Tensor

from byzlab.core.compiling import is_read_in_place
from byzlab.core.matrices import reduce_columns, run_on_column_blocks


def column_moments(matrix: Tensor, rows: np.ndarray) -> tuple[Tensor, Tensor]:
    """Over the rows at `[..., n]` positions. The deviation is the sample's, and 0 for one row."""
    sets, width = rows.reshape(-1, rows.shape[-1]), matrix.shape[1]
    if is_read_in_place(matrix):
        from byzlab.kernels.moments import moments

        both = matrix.new_empty(len(sets), 2, width)
        values, pairs = matrix.numpy(), [*zip(sets, both.numpy(), strict=True)]

        def fill(start: int, stop: int) -> None:
            for positions, out in pairs:
                moments(values, positions, out, start, stop)

        run_on_column_blocks(matrix[: rows.size], fill)
    else:
        index = torch.as_tensor(sets, device=matrix.device).ravel()
        both = reduce_columns(
            matrix, lambda block: _moments(block.index_select(0, index).unflatten(0, sets.shape))
        )
    mean, deviation = both.view(*rows.shape[:-1], 2, width).unbind(-2)
    return mean, deviation


def _moments(values: Tensor) -> Tensor:
    mean = values.mean(dim=1, keepdim=True)
    variance = values.sub_(mean).square_().sum(dim=1, keepdim=True) / max(1, values.shape[1] - 1)
    return torch.cat([mean, variance.sqrt_()], dim=1)
