"""The geometric median, as in RFA.

Pillutla, Kakade and Harchaoui, "Robust Aggregation for Federated Learning", IEEE Transactions on
Signal Processing, 2022.
"""

from typing import Literal

import numpy as np

from byzlab.config.ranges import NonNegative, Positive, PositiveCount
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, HonestMajority
from .kernels.distances import centred_gram, distances_from_gram, row_norms
from .kernels.means import weighted_mean


class GeometricMedian(HonestMajority, Aggregator):
    """argmin_z sum_i |x_i - z|, by smoothed Weiszfeld steps. Needs n > 2f.

    A step moves z to the mean of the rows weighted by 1 / max(|x_i - z|, smoothing). It stops
    after `iterations` steps, or once the mean of the unit vectors from z to the rows is shorter
    than `tolerance`. The robust start is the mean of the majority nearest the most central row.
    """

    def __init__(
        self,
        iterations: PositiveCount = 1000,
        tolerance: NonNegative = 1e-6,
        smoothing: Positive = 1e-6,
        start: Literal["robust", "zero"] = "robust",
    ) -> None:
        self.iterations, self.tolerance = iterations, tolerance
        self.smoothing, self.start = smoothing, start

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        # z is always a weighted mean of the rows, so every step needs only their Gram matrix.
        products = centred_gram(updates.deltas)
        if self.start == "zero":
            pulls, steps = self._pulls(row_norms(updates.deltas)), self.iterations - 1
        else:
            pulls, steps = _central_majority(products), self.iterations
        squared_norms = products.diagonal()
        products = np.nan_to_num(products, posinf=0, neginf=0)  # An overflowing row has no pull.
        weights = pulls / pulls.sum()
        for _ in range(steps):
            to_centre = products @ weights
            squared = squared_norms - 2 * to_centre + weights @ to_centre
            pulls = self._pulls(np.sqrt(squared.clip(min=0)))
            change = pulls / pulls.sum() - weights
            weights = pulls / pulls.sum()
            # The step's own length would also be small while z creeps away from a row.
            if np.sqrt(abs(change @ products @ change)) * pulls.mean() < self.tolerance:
                break
        return Aggregate(weighted_mean(updates.deltas, weights), weights)

    def _pulls(self, distances: np.ndarray) -> np.ndarray:
        return 1 / np.maximum(distances, self.smoothing)


def _central_majority(products: np.ndarray) -> np.ndarray:
    squared, half = distances_from_gram(products), len(products) // 2
    radii = np.partition(squared, half, axis=1)[:, half]
    return (squared[radii.argmin()] <= radii.min()).astype(float)
