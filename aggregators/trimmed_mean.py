"""The coordinate-wise trimmed mean."""

from torch import Tensor

from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context

from .base import Aggregator, HonestMajority
from .kernels.order import trimmed_mean


class TrimmedMean(HonestMajority, Aggregator):
    """Each coordinate's mean without its f largest and f smallest values. Needs n > 2f.

    Yin et al., "Byzantine-Robust Distributed Learning: Towards Optimal Statistical Rates",
    ICML 2018.
    """

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        return trimmed_mean(updates.deltas, context.f)
