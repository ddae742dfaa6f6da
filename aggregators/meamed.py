"""The mean around the median."""

from torch import Tensor

from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context

from .base import Aggregator, HonestMajority
from .kernels.order import mean_near_median


class MeaMed(HonestMajority, Aggregator):
    """Each coordinate's mean over the n - f values nearest its median. Needs n > 2f.

    Xie, Koyejo and Gupta, "Generalized Byzantine-tolerant SGD", 2018.
    """

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        return mean_near_median(updates.deltas, len(updates) - context.f)
