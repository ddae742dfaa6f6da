"""The coordinate-wise median."""

from torch import Tensor

from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context

from .base import Aggregator, HonestMajority
from .kernels.order import coordinate_median


class Median(HonestMajority, Aggregator):
    """Each coordinate's median; for even n, the mean of the two middle values. Needs n > 2f.

    Yin et al., "Byzantine-Robust Distributed Learning: Towards Optimal Statistical Rates",
    ICML 2018.
    """

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        return coordinate_median(updates.deltas)
