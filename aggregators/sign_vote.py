"""A majority vote on each coordinate's sign."""

from torch import Tensor

from byzlab.config.ranges import Positive
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context

from .base import Aggregator, HonestMajority
from .kernels.order import sign_sums


class SignVote(HonestMajority, Aggregator):
    """step * sign(sum_i sign(x_i)) in each coordinate; a drawn vote gives 0. Needs n > 2f.

    Bernstein et al., "signSGD with Majority Vote is Communication Efficient and Fault Tolerant",
    ICLR 2019.
    """

    claims = ("anonymous", "robust", "size_free")

    def __init__(self, step: Positive = 0.01) -> None:
        self.step = step

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        return sign_sums(updates.deltas).sign().to(updates.deltas.dtype) * self.step
