"""Rows too alike to have come from different data."""

import numpy as np
from torch import Tensor

from ..kernels.distances import squared_distances


def copies(units: Tensor, preference: np.ndarray, within: float) -> np.ndarray:
    """Whether each row is closer than `within` times the median distance to a row that is kept.

    Of a group, the row with the highest preference is kept, since the others may be copying an
    honest client.
    """
    is_copy = np.zeros(len(units), bool)
    if len(units) < 2:
        return is_copy
    squared = squared_distances(units)
    close = squared < within**2 * np.median(squared[np.triu_indices(len(units), 1)])
    np.fill_diagonal(close, False)
    for row in np.argsort(-preference, kind="stable"):
        if not is_copy[row]:
            is_copy |= close[row]
    return is_copy
