"""Norm bounding with weak differential privacy.

Sun, Kairouz, Suresh and McMahan, "Can You Really Backdoor Federated Learning?",
arXiv:1911.07963, 2019.
"""

from byzlab.config.ranges import NonNegative, Positive
from byzlab.core.randomness import normal_like
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator
from .kernels.distances import row_norms
from .kernels.means import clipping_scales, combine, normalised
from .mean import Weighting, mean_weights


class WeakDP(Aggregator):
    """mean_i x_i min(1, bound / |x_i|), plus normal noise of deviation `std`. It doesn't use f.

    Weights are equal by default, or one inflated size would decide the answer.
    """

    claims = ("anonymous", "robust", "size_free")

    def __init__(
        self, bound: Positive = 3.0, std: NonNegative = 0.002, weighting: Weighting = "uniform"
    ) -> None:
        self.bound, self.std, self.weighting = bound, std, weighting

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        rows, weights = updates.deltas, mean_weights(updates, context, self.weighting)
        delta = combine(rows, normalised(weights) * clipping_scales(row_norms(rows), self.bound))
        return Aggregate(delta + normal_like(delta, context.rng) * self.std, weights)
