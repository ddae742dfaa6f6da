"""BRIDGE.

Fang, Yang and Bajwa, "BRIDGE: Byzantine-resilient Decentralized Gradient Descent",
arXiv:1908.08098, 2019.
"""

from byzlab.protocol.neighbourhoods import Combined, Neighbourhoods

from ..kernels.order import stacked_mean_of_ranks
from ..support.at_a_node import NodeRule


class Bridge(NodeRule):
    """Each coordinate's mean over the node and its neighbours, less their f highest and f lowest.

    The node's own value is never trimmed.
    """

    stacks = True

    def __init__(self, mixes_first: bool = False) -> None:
        self.mixes_first = mixes_first

    def check(self, n: int, f: int) -> None:
        self.require(not f or n > 2 * f + 1, "n > 2f + 1", n, f)

    def aggregate_stack(self, stack: Neighbourhoods) -> Combined:
        if stack.size == 1:
            return Combined(stack.own_rows)
        others = stack.index[stack.is_neighbour].reshape(-1, stack.size - 1)
        ranks = range(stack.f, stack.size - 1 - stack.f)
        means = stacked_mean_of_ranks(stack.table, others, ranks)
        return Combined(means.lerp(stack.own_rows, 1 / (len(ranks) + 1)))
