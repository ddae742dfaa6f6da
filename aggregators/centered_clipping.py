"""Centered clipping.

Karimireddy, He and Jaggi, "Learning from History for Byzantine Robust Optimization", ICML 2021.
"""

from torch import Tensor

from byzlab.config.ranges import Positive, PositiveCount
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context

from .base import Aggregator, HonestMajority
from .kernels.distances import row_norms
from .kernels.means import clipping_scales, combine


class CenteredClipping(HonestMajority, Aggregator):
    """v <- v + mean_i (x_i - v) min(1, tau / |x_i - v|), `iterations` times. Needs n > 2f.

    v starts from the last round's output, and from zero at first. tau is in the deltas' units.
    """

    claims = ("anonymous", "robust", "size_free")

    def __init__(self, tau: Positive = 10.0, iterations: PositiveCount = 3) -> None:
        self.tau = tau
        self.iterations = iterations

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        rows = updates.deltas
        centre: Tensor = self.state.get("centre", rows.new_zeros(rows.shape[1]))
        for _ in range(self.iterations):
            pulls = clipping_scales(row_norms(rows, centre), self.tau) / len(rows)
            centre = centre * (1 - pulls.sum()) + combine(rows, pulls)
        self.state["centre"] = centre
        return centre
