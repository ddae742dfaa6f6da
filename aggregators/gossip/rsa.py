"""Decentralised RSA.

Peng, Li and Ling, "Byzantine-Robust Decentralized Stochastic Optimization over Static and
Time-Varying Networks", Signal Processing, 2021.
"""

import numpy as np

from byzlab.config.ranges import Positive
from byzlab.protocol.neighbourhoods import Combined, Neighbourhoods

from ..support.at_a_node import NodeRule


class DecentralisedRsa(NodeRule):
    """x_i <- x_i - lr (g_i + penalty sum_j sign(x_i - x_j)). It doesn't use f.

    The signs are those of the models before the local step. Outside a run, lr is 1.
    """

    stacks = mixes_first = True

    def __init__(self, penalty: Positive = 0.01) -> None:
        self.penalty = penalty

    def aggregate_stack(self, stack: Neighbourhoods) -> Combined:
        rates = np.array([[node.lr] for node in stack.nodes] if stack.nodes else [[1.0]])
        return Combined(stack.moved(self.penalty * rates * stack.is_neighbour, takes_signs=True))
