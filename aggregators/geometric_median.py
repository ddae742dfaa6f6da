"""The geometric median, as in RFA.

Pillutla, Kakade and Harchaoui, "Robust Aggregation for Federated Learning", IEEE Transactions on
Signal Processing, 2022.
"""

from dataclasses import replace
from typing import Literal

import numpy as np

from byzlab.config.ranges import NonNegative, Positive, PositiveCount
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context
from byzlab.protocol.neighbourhoods import Combined, Neighbourhoods

from .base import Aggregator, HonestMajority
from .kernels.distances import centred_gram, distances_from_gram, row_norms
from .kernels.means import weighted_mean
from .support.needs import Needs


class GeometricMedian(HonestMajority, Aggregator):
    """argmin_z sum_i |x_i - z|, by smoothed Weiszfeld steps. Needs n > 2f.

    A step moves z to the mean of the rows weighted by 1 / max(|x_i - z|, smoothing). It stops
    after `iterations` steps, or once the mean of the unit vectors from z to the rows is shorter
    than `tolerance`. The robust start is the mean of the majority nearest the most central row.
    """

    stacks = True

    def __init__(
        self,
        iterations: PositiveCount = 1000,
        tolerance: NonNegative = 1e-6,
        smoothing: Positive = 1e-6,
        start: Literal["robust", "zero"] = "robust",
    ) -> None:
        self.iterations, self.tolerance = iterations, tolerance
        self.smoothing, self.start = smoothing, start

    @property
    def needs(self) -> Needs:
        """A stack's rows have no particular origin, so it can't start from zero."""
        return super().needs if self.start == "robust" else replace(super().needs, stacks=False)

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        products = centred_gram(updates.deltas)
        if self.start == "zero":
            pulls, steps = self._pulls(row_norms(updates.deltas)), self.iterations - 1
        else:
            pulls, steps = _central_majority(products), self.iterations
        weights = self._weiszfeld(products, pulls, steps)
        return Aggregate(weighted_mean(updates.deltas, weights), weights)

    def aggregate_stack(self, stack: Neighbourhoods) -> Combined:
        products = stack.products()
        pulls = _central_majority(products)
        return stack.averaged(self._weiszfeld(products, pulls, self.iterations))

    def _weiszfeld(self, products: np.ndarray, pulls: np.ndarray, steps: int) -> np.ndarray:
        """z is always a weighted mean of the rows, so `[..., n, n]` products are all it needs."""
        squared_norms = products.diagonal(axis1=-2, axis2=-1)[..., None]
        products = np.nan_to_num(products, posinf=0, neginf=0)  # An overflowing row has no pull.
        weights = (pulls / pulls.sum(axis=-1, keepdims=True))[..., None]
        has_stopped = np.zeros((*products.shape[:-2], 1, 1), bool)
        for _ in range(steps):
            to_centre = products @ weights
            squared = squared_norms - 2 * to_centre + weights.mT @ to_centre
            pulls = self._pulls(np.sqrt(np.maximum(squared, 0)))
            total, before = pulls.sum(axis=-2, keepdims=True), weights
            weights = np.where(has_stopped, before, pulls / total)
            change = weights - before
            # The step's own length would also be small while z creeps away from a row.
            slope = np.sqrt(abs(change.mT @ products @ change)) * (total / pulls.shape[-2])
            if (has_stopped := slope < self.tolerance).all():
                break
        return weights[..., 0]

    def _pulls(self, distances: np.ndarray) -> np.ndarray:
        return 1 / np.maximum(distances, self.smoothing)


def _central_majority(products: np.ndarray) -> np.ndarray:
    squared, half = distances_from_gram(products), products.shape[-1] // 2
    radii = np.partition(squared, half, axis=-1)[..., half, None]
    central = radii.argmin(axis=-2, keepdims=True)
    is_near = np.take_along_axis(squared <= radii, central, axis=-2)
    return is_near[..., 0, :].astype(float)
