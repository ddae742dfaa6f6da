"""Attacks made from the receiver's honest neighbours, without its own model.

Wu, Chen and Ling, "Byzantine-Resilient Decentralized Stochastic Optimization with Robust
Aggregation Rules", arXiv:2206.04568, 2022.
"""

from statistics import NormalDist

from torch import Tensor

from ..base import View
from ..support.knowledge import FullKnowledge
from ..support.receivers import Receivers


class Duplicate(FullKnowledge):
    """Sends the model of one of the receiver's honest neighbours, drawn afresh in each round."""

    needs_graph = True

    def craft(self, view: View) -> Tensor:
        nodes = Receivers.of(view)
        return nodes.drawn_from(nodes.neighbours)


class LocalAlie(FullKnowledge):
    """ALIE with the mean and deviation of the receiver's honest neighbours.

    For a degree k, z is the normal quantile of (k - s) / k, where s = floor((k + 1) / 2) - f.
    """

    needs_graph = True

    def craft(self, view: View) -> Tensor:
        nodes, degree = Receivers.of(view), view.n - 1
        others = degree - ((degree + 1) // 2 - len(view.ids))
        z = NormalDist().inv_cdf(min(max(others, 0.5), degree - 0.5) / degree)
        mean, deviation = nodes.honest_moments(nodes.neighbours)
        return mean + z * deviation
