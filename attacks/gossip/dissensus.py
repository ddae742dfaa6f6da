"""Dissensus.

He, Karimireddy and Jaggi, "Byzantine-Robust Decentralized Learning via ClippedGossip",
arXiv:2202.01545, 2022.
"""

from torch import Tensor

from byzlab.config.ranges import NonNegative

from ..base import Sees, View
from ..support.receivers import Receivers
from .scaled import PushesReceiver


class Dissensus(PushesReceiver):
    """Sends node i x_i - epsilon sum_j W_ij (x_j - x_i) / b, which undoes its honest neighbours.

    The sum is over those, and b is the attackers' weight at the node. With epsilon = 1, a gossip
    step leaves the node where it was.
    """

    sees = Sees.ALL_UPDATES

    def __init__(self, epsilon: NonNegative | None = 1.5) -> None:
        super().__init__(epsilon)

    def pushed(self, view: View, scale: float) -> Tensor:
        nodes = Receivers.of(view)
        ours = nodes.attackers_weights.sum(axis=1, keepdims=True)
        return nodes.moved(-scale * nodes.honest.weights / ours)
