"""Aggregation by Huber's loss.

Zhao, Yu and Wan, "A Huber Loss Minimization Approach to Byzantine Robust Federated Learning",
AAAI 2024.
"""

from byzlab.config.ranges import NonNegative, Positive, PositiveCount
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import by_client
from .geometric_median import GeometricMedian
from .kernels.distances import row_norms


class Huber(GeometricMedian):
    """argmin_z sum_i phi(|x_i - z|), quadratic up to `threshold` and then linear. Needs n > 2f.

    Its fixed point weighs rows by min(1, threshold / |x_i - z|), which is Weiszfeld's step with
    `threshold` for the smoothing. A large one gives the mean, and a small one the geometric median.
    """

    def __init__(
        self,
        threshold: Positive = 0.2,
        iterations: PositiveCount = 1000,
        tolerance: NonNegative = 1e-6,
    ) -> None:
        super().__init__(iterations, tolerance, smoothing=threshold)

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        answer = super().aggregate(updates, context)
        context.log["scores"] = by_client(updates, row_norms(updates.deltas, answer.delta))
        return answer
