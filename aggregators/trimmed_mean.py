"""The coordinate-wise trimmed mean."""

from torch import Tensor

from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context
from byzlab.protocol.neighbourhoods import Neighbourhoods, Steps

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

    def aggregate_stack(self, stack: Neighbourhoods) -> Steps:
        ranks = range(stack.f, stack.rows.shape[1] - stack.f)
        return Steps(stacked_mean_of_ranks(stack.rows, ranks))
