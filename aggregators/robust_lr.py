"""The robust learning rate."""

import torch
from torch import Tensor

from byzlab.config.ranges import PositiveCount
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context

from .base import Aggregator
from .kernels.means import weighted_mean
from .kernels.order import sign_sums
from .mean import Weighting, mean_weights


class RobustLearningRate(Aggregator):
    """The mean, negated in each coordinate where |sum_i sign(x_i)| < threshold.

    The threshold is f + 1 by default, so that the attackers can't reach it alone. Needs
    n >= threshold.

    Ozdayi, Kantarcioglu and Gel, "Defending against Backdoors in Federated Learning with Robust
    Learning Rate", AAAI 2021.
    """

    claims = ("anonymous", "unanimous")

    def __init__(
        self, threshold: PositiveCount | None = None, weighting: Weighting = "auto"
    ) -> None:
        self.threshold, self.weighting = threshold, weighting

    def check(self, n: int, f: int) -> None:
        threshold = self.threshold or f + 1
        self.require(n >= threshold, f"n >= threshold = {threshold}", n, f)

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        mean = weighted_mean(updates.deltas, mean_weights(updates, context, self.weighting))
        agreed = sign_sums(updates.deltas).abs() >= (self.threshold or context.f + 1)
        return torch.where(agreed, mean, -mean)
