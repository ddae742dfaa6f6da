"""The coordinate-wise median."""

from torch import Tensor

from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context
from byzlab.protocol.neighbourhoods import Combined, Neighbourhoods

from .base import Aggregator, HonestMajority
from .kernels.order import coordinate_median, stacked_mean_of_ranks


class Median(HonestMajority, Aggregator):
    """Each coordinate's median; for even n, the mean of the two middle values. Needs n > 2f.

    Yin et al., "Byzantine-Robust Distributed Learning: Towards Optimal Statistical Rates",
    ICML 2018.
    """

    stacks = True

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        return coordinate_median(updates.deltas)

    def aggregate_stack(self, stack: Neighbourhoods) -> Combined:
        ranks = range((stack.size - 1) // 2, stack.size // 2 + 1)
        return Combined(stacked_mean_of_ranks(stack.table, stack.index, ranks))
