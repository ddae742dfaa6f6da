"""A ball near the honest mean that the result must lie in, whichever clients are trusted."""

import numpy as np
from torch import Tensor

from ..kernels.distances import row_norms, squared_distances
from ..kernels.means import combine


def anchor(rows: Tensor, f: int) -> tuple[np.ndarray, float]:
    """Each row's share in the ball's centre, and its radius. Needs n > 2f.

    Take the row whose n - f nearest, itself included, have the least sum of squared distances to
    it. The centre is their mean, and the radius 2 sqrt(f / (n - 2f)) of their standard deviations.
    """
    n, kept = len(rows), len(rows) - f
    squared = squared_distances(rows)
    nearest = np.argsort(squared, axis=1, kind="stable")[:, :kept]
    core = nearest[np.take_along_axis(squared, nearest, axis=1).sum(axis=1).argmin()]
    variance = squared[np.ix_(core, core)].mean() / 2
    radius = 2 * np.sqrt(variance * f / (n - 2 * f)) if f else 0.0
    return np.bincount(core, minlength=n) / kept, float(radius)


def share_within(rows: Tensor, proposed: np.ndarray, centre: np.ndarray, radius: float) -> float:
    """How much of the way from `centre @ rows` to `proposed @ rows` lies within the radius."""
    distance = row_norms(combine(rows, proposed)[None], combine(rows, centre))[0]
    return 1.0 if distance <= radius else float(radius / distance)
