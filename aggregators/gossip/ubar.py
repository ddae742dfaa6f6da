"""UBAR, earlier called Mozi.

Guo et al., "Byzantine-Resilient Decentralized Stochastic Gradient Descent", arXiv:2002.08569, 2020.
"""

from math import floor

import numpy as np

from byzlab.config.ranges import PositiveCount, PositiveShare, Share
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from ..base import ModelRunner
from ..kernels.scores import lowest
from ..support.at_a_node import NodeRule, alone


class Ubar(ModelRunner):
    """alpha x_i + (1 - alpha) the mean of the near neighbours whose loss is no higher than x_i's.

    The near ones are the nearest share `rho`, and at least one. The loss is on `root_size` of the
    node's own samples. If every near neighbour's is higher, it takes the lowest. It doesn't use f.
    """

    claims = NodeRule.claims
    needs_graph = follows_clients = True

    def __init__(
        self, rho: PositiveShare = 0.4, alpha: Share = 0.5, root_size: PositiveCount = 32
    ) -> None:
        self.rho, self.alpha, self.root_size = rho, alpha, root_size

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        (model, start), stack = self.model_of(context), alone(updates, context)
        distances = np.where(stack.is_neighbour, stack.distances(), np.inf)[0]
        count = max(1, floor(round(self.rho * (len(updates) - 1), 9)))
        near = np.flatnonzero(lowest(distances, count) & stack.is_neighbour[0])
        shares = np.zeros(len(updates))
        if len(near):
            rows = updates.deltas[np.append(stack.own, near)]
            losses = model.loss(start + rows, self.root_of(context)).numpy(force=True)
            chosen = near[losses[1:] <= losses[0]]
            chosen = chosen if len(chosen) else near[[losses[1:].argmin()]]
            shares[chosen] = (1 - self.alpha) / len(chosen)
        deltas, weights = stack.mixed(shares[None])
        assert weights is not None
        return Aggregate(deltas[0], weights[0])
