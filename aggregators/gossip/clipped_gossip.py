"""ClippedGossip.

He, Karimireddy and Jaggi, "Byzantine-Robust Decentralized Learning via ClippedGossip",
arXiv:2202.01545, 2022.
"""

import numpy as np

from byzlab.config.ranges import Positive
from byzlab.protocol.neighbourhoods import Combined, Neighbourhoods

from ..support.at_a_node import NodeRule, attackers_weight, clipped_at, without_farthest


class ClippedGossip(NodeRule):
    """x_i + sum_j W_ij clip(x_j - x_i, tau).

    Without `tau`, tau^2 is sum_j W_ij |x_j - x_i|^2 / b over all but the farthest weight b, which
    is the weight of f neighbours.
    """

    stacks = True

    def __init__(self, tau: Positive | None = None) -> None:
        self.tau = tau

    def check(self, n: int, f: int) -> None:
        self.require(self.tau is not None or not f or n > f + 1, "n > f + 1", n, f)

    def aggregate_stack(self, stack: Neighbourhoods) -> Combined:
        distances = stack.distances()
        if self.tau is not None or not stack.f:
            return clipped_at(stack, distances, self.tau or np.inf)
        budget = attackers_weight(stack)
        kept = without_farthest(stack, distances, budget)
        spread = (kept * np.where(kept > 0, distances, 0) ** 2).sum(axis=1, keepdims=True)
        return clipped_at(stack, distances, np.sqrt(spread / budget))
