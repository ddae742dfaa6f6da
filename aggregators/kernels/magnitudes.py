"""Order statistics of each row's absolute values."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from byzlab.core.threads import parallel_map


def ranked_magnitudes(
    matrix: Tensor, rank: int, columns: Sequence[slice] = (slice(None),)
) -> Tensor:
    """`[n, 1]`: each row's magnitude of this rank, from 0 for the smallest."""
    if not matrix.is_cpu or matrix.dtype == torch.bfloat16:
        values = (torch.cat([row[part] for part in columns]).abs_() for row in matrix)
        return torch.stack([own.sort().values[rank, None] for own in values])
    array = matrix.numpy()
    found = np.empty((len(array), 1), array.dtype)

    def fill(row: int) -> None:
        own = np.concatenate([array[row, part] for part in columns])
        np.abs(own, out=own).partition(rank)  # many times faster than torch's selection
        found[row] = own[rank]

    parallel_map(fill, range(len(array)), matrix.device)
    return torch.from_numpy(found)


def largest_magnitudes(vector: Tensor, count: int) -> Tensor:
    """Their positions, in no order."""
    if not vector.is_cpu or vector.dtype == torch.bfloat16:
        return vector.abs().topk(count, sorted=False).indices
    return torch.from_numpy(np.argpartition(np.abs(vector.numpy()), -count)[-count:])
