"""Each column's mean and deviation."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from byzlab.core.compiling import suits_compiled
from byzlab.core.matrices import reduce_columns, run_on_column_blocks


def column_moments(matrix: Tensor, rows: np.ndarray) -> tuple[Tensor, Tensor]:
    """Over the rows at these positions. The deviation is the sample's, and 0 for one row."""
    if suits_compiled(matrix, even_small=True):
        from byzlab.kernels.moments import moments

        both = matrix.new_empty(2, matrix.shape[1])
        run_on_column_blocks(matrix, partial(moments, matrix.numpy(), rows, both.numpy()))
    else:
        index = torch.as_tensor(rows, device=matrix.device)
        both = reduce_columns(matrix, lambda block: _moments(block.index_select(0, index)))
    return both[0], both[1]


def _moments(values: Tensor) -> Tensor:
    mean = values.mean(dim=0)
    variance = values.sub_(mean).square_().sum(dim=0) / max(1, len(values) - 1)
    return torch.stack([mean, variance.sqrt_()])
