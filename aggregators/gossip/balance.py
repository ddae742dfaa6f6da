"""BALANCE.

Fang et al., "Byzantine-Robust Decentralized Federated Learning", CCS 2024.
"""

from math import exp

from byzlab.config.ranges import NonNegative, Positive, Share
from byzlab.protocol.neighbourhoods import Combined, Neighbourhoods

from ..kernels.distances import row_norms
from ..support.at_a_node import NodeRule


class Balance(NodeRule):
    """alpha x_i + (1 - alpha) the mean of the neighbours within gamma exp(-kappa t / T) |x_i|.

    t rounds of T have been played. If no neighbour is that near, the node keeps its own model. It
    doesn't use f.
    """

    stacks = True

    def __init__(self, gamma: Positive = 0.3, kappa: NonNegative = 1.0, alpha: Share = 0.5) -> None:
        self.gamma, self.kappa, self.alpha = gamma, kappa, alpha

    def aggregate_stack(self, stack: Neighbourhoods) -> Combined:
        played = (stack.round - 1) / stack.nodes[0].rounds if stack.nodes and self.kappa else 0
        models = stack.own_rows if stack.origin is None else stack.origin + stack.own_rows
        radii = self.gamma * exp(-self.kappa * played) * row_norms(models.detach())
        accepted = (stack.distances() <= radii[:, None]) & stack.is_neighbour
        counts = accepted.sum(axis=1, keepdims=True).clip(min=1)
        return stack.mixed((1 - self.alpha) * accepted / counts)
