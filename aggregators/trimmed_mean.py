"""The coordinate-wise trimmed mean."""

from torch import Tensor

from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context
from byzlab.protocol.neighbourhoods import Combined, Neighbourhoods

from .base import Aggregator, HonestMajority
from .kernels.order import stacked_mean_of_ranks, trimmed_mean


class TrimmedMean(HonestMajority, Aggregator):
    """Each coordinate's mean without its f largest and f smallest values. Needs n > 2f.

    Yin et al., "Byzantine-Robust Distributed Learning: Towards Optimal Statistical Rates",
    ICML 2018.
    """

    stacks = True

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        return trimmed_mean(updates.deltas, context.f)

    def aggregate_stack(self, stack: Neighbourhoods) -> Combined:
        ranks = range(stack.f, stack.size - stack.f)
        return Combined(stacked_mean_of_ranks(stack.table, stack.index, ranks))
