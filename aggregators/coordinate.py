"""Rules that treat each coordinate on its own."""

from torch import Tensor

from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context

from .base import Aggregator, HonestMajority
from .kernels.order import coordinate_median, mean_near_median, trimmed_mean


class Median(HonestMajority, Aggregator):
    """Each coordinate's median; for even n, the mean of the two middle values. Needs n > 2f.

    Yin et al., "Byzantine-Robust Distributed Learning: Towards Optimal Statistical Rates",
    ICML 2018.
    """

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        return coordinate_median(updates.deltas)


class TrimmedMean(HonestMajority, Aggregator):
    """Each coordinate's mean without its f largest and f smallest values. Needs n > 2f.

    Yin et al., ICML 2018, as for the median.
    """

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        return trimmed_mean(updates.deltas, context.f)


class MeaMed(HonestMajority, Aggregator):
    """Each coordinate's mean over the n - f values nearest its median. Needs n > 2f.

    Xie, Koyejo and Gupta, "Generalized Byzantine-tolerant SGD", 2018.
    """

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        return mean_near_median(updates.deltas, len(updates) - context.f)
