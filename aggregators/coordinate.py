"""Rules that treat each coordinate on its own."""

from torch import Tensor

from aggregators.base import Aggregator
from aggregators.kernels.order import coordinate_median, trimmed_mean
from byzlab.core.judgement import Context
from byzlab.core.updates import Updates


class Median(Aggregator):
    """Each coordinate's median; for even n, the mean of the two middle values. Needs n > 2f.

    Yin et al., "Byzantine-Robust Distributed Learning: Towards Optimal Statistical Rates",
    ICML 2018.
    """

    def check(self, n: int, f: int) -> None:
        self.require(n > 2 * f, "n > 2f", n, f)

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        return coordinate_median(updates.deltas)


class TrimmedMean(Median):
    """Each coordinate's mean without its f largest and f smallest values. Needs n > 2f.

    Yin et al., ICML 2018, as for the median.
    """

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        return trimmed_mean(updates.deltas, context.f)
