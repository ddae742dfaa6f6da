"""BRIDGE.

Fang, Yang and Bajwa, "BRIDGE: Byzantine-resilient Decentralized Gradient Descent",
arXiv:1908.08098, 2019.
"""

import numpy as np
import torch

from byzlab.protocol.neighbourhoods import Neighbourhoods, Steps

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

    def aggregate_stack(self, stack: Neighbourhoods) -> Steps:
        k, m, d = stack.rows.shape
        if m == 1:
            return Steps(stack.own_rows)
        index = torch.from_numpy(np.flatnonzero(stack.is_neighbour)).to(stack.rows.device)
        others = stack.rows.reshape(-1, d).index_select(0, index).view(k, m - 1, d)
        ranks = range(stack.f, m - 1 - stack.f)
        return Steps(
            stacked_mean_of_ranks(others, ranks).lerp(stack.own_rows, 1 / (len(ranks) + 1))
        )
