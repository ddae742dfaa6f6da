"""STRIKE.

Liu, Chen, Lyu, Jin and Chen, "Exploit Gradient Skewness to Circumvent Byzantine Defenses for
Federated Learning", AAAI 2025.
"""

import math

import numpy as np
from torch import Tensor

from byzlab.config.ranges import NonNegative
from byzlab.core.moments import column_moments

from ..aggregators.kernels.distances import distances_from_gram, gram, row_norms
from ..aggregators.kernels.means import weighted_mean
from ..aggregators.kernels.order import coordinate_median
from .base import Attack, Sees, View
from .min_max import reach_within_diameter

_LARGEST_GAMMA = 10.0


class Strike(Attack):
    """Hides among the honest updates most skewed from their mean, and pushes further out.

    Those are the n - 2f rows, and at least two, that lie furthest along (median - mean). It sends
    their mean plus `strength` * gamma * q, where q is their deviation, signed away from the honest
    mean, and gamma the largest number up to 10 that keeps it within their diameter of each.
    """

    sees = Sees.ALL_UPDATES
    trains = False

    def __init__(self, strength: NonNegative = 1.0) -> None:
        self.strength = strength

    def craft(self, view: View) -> Tensor:
        honest = view.honest
        mean = weighted_mean(honest, np.ones(len(honest)))
        order = (honest @ (coordinate_median(honest) - mean)).argsort(stable=True).tolist()
        rows = _compacted(honest, order[-max(2, len(honest) - len(view.ids)) :])

        centre, deviation = column_moments(rows, np.arange(len(rows)))
        push = (centre - mean).sign() * deviation * math.sqrt(1 - 1 / len(rows))
        length, gamma = float(row_norms(push[None])[0]), 0.0
        if 0 < length < math.inf:
            products = gram(rows.sub_(centre))
            along = (rows @ (push / length)).double().cpu().numpy()
            radii, widest = np.sqrt(products.diagonal()), distances_from_gram(products).max()
            gamma = min(_LARGEST_GAMMA, reach_within_diameter(radii, along, widest) / length)
        view.log["gamma"] = gamma
        return centre + self.strength * gamma * push


def _compacted(matrix: Tensor, kept: list[int]) -> Tensor:
    """These rows in any order, moved to the top of the matrix."""
    gaps = sorted(set(range(len(kept))).difference(kept))
    for gap, row in zip(gaps, (row for row in kept if row >= len(kept)), strict=True):
        matrix[gap] = matrix[row]
    return matrix[: len(kept)]
