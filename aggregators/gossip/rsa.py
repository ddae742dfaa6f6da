"""Decentralised RSA.

Peng, Li and Ling, "Byzantine-Robust Decentralized Stochastic Optimization over Static and
Time-Varying Networks", Signal Processing, 2021.
"""

from byzlab.config.ranges import Positive
from byzlab.protocol.neighbourhoods import Neighbourhoods, Steps

from ..support.at_a_node import NodeRule


class DecentralisedRsa(NodeRule):
    """x_i <- x_i - lr (g_i + penalty sum_j sign(x_i - x_j)). It doesn't use f.

    The signs are those of the models before the local step. Outside a run, lr is 1.
    """

    stacks = mixes_first = True

    def __init__(self, penalty: Positive = 0.01) -> None:
        self.penalty = penalty

    def aggregate_stack(self, stack: Neighbourhoods) -> Steps:
        rates = [[node.lr] for node in stack.nodes] if stack.nodes else [[1.0]]
        votes = stack.offsets.sign().sum(dim=1)
        return Steps(stack.own_rows + self.penalty * votes.new_tensor(rates) * votes)
