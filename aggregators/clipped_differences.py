"""Clipped differences, for cohorts in which attackers may hold the majority.

Malinovsky, Richtárik, Horváth and Gorbunov, "Byzantine Robustness and Partial Participation Can Be
Achieved at Once: Just Clip Gradient Differences", NeurIPS 2024.
"""

from dataclasses import replace

from torch import Tensor

from byzlab.config.ranges import Positive
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .kernels.distances import row_norms
from .kernels.means import clipping_scales, scale_rows
from .support.wrapping import Base, Wrapper, answer_of


class ClippedDifferences(Wrapper):
    """g <- g + base(clip(x_i - g)), to the radius `factor` times the model's last step.

    g is the last aggregate, and starts at zero. Until the model has moved, the radius is
    `first_radius`. Pre-aggregators come between the clip and the base.
    """

    claims = ("anonymous", "robust", "size_free")

    def __init__(
        self, base: Base = "median", factor: Positive = 0.5, first_radius: Positive = 1.0
    ) -> None:
        super().__init__(base)
        self.factor, self.first_radius = factor, first_radius

    def check(self, n: int, f: int) -> None:
        self.check_base(n, self._tolerated(n, f), removed=0)

    def prepare_rows(self, updates: Updates, context: Context) -> Tensor:
        rows, state = updates.deltas, self.state
        centre = state.get("aggregate", rows.new_zeros(rows.shape[1]))
        step = centre
        if context.weights is not None:
            step = context.weights - state.get("weights", context.weights)
            state["weights"] = context.weights
        if length := row_norms(step[None])[0]:
            state["radius"] = self.factor * float(length)
        scales = clipping_scales(row_norms(rows, centre), state.get("radius", self.first_radius))
        return scale_rows(rows - centre, scales)

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        told = replace(context, f=self._tolerated(len(updates), context.f))
        centre = self.state.get("aggregate", 0)
        # A base that runs the model, or reads the server's own update, sees both from g too.
        if context.weights is not None:
            told = replace(told, weights=context.weights + centre)
        if context.root_delta is not None:
            told = replace(told, root_delta=context.root_delta - centre)
        change = answer_of(self.base, updates, told)
        total = change.delta + centre
        self.state["aggregate"] = total.detach()
        return replace(change, delta=total)

    def _tolerated(self, n: int, f: int) -> int:
        """The clip answers for a majority, so the base is only told of a minority."""
        return min(f, (n - 1) // 2)
