"""Order statistics of each row's absolute values."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from byzlab.core.threads import parallel_map


def ranked_magnitudes(
    matrix: Tensor, rank: int, columns: Sequence[slice] = (slice(None),)
) -> Tensor:
    """`[n, 2]`: each row's magnitude of this rank, from 0 for the smallest, and the one before."""

    def of_row(row: Tensor) -> Tensor:
        values = torch.cat([row[part] for part in columns]).abs_()
        if not values.is_cpu or values.dtype == torch.bfloat16:
            return values.sort().values[[rank, max(0, rank - 1)]]
        array = values.numpy()
        array.partition(rank)  # NumPy's vectorised selection is many times faster than torch's.
        return torch.from_numpy(np.array([array[rank], array[: max(1, rank)].max()]))

    return torch.stack(parallel_map(of_row, matrix, matrix.device))
