"""DP-FedAvg, which protects all of one client's data.

McMahan, Ramage, Talwar and Zhang, "Learning Differentially Private Recurrent Language Models",
ICLR 2018.
"""

from dataclasses import replace

import numpy as np

from byzlab.algorithms.budget import Budget, Delta
from byzlab.config.ranges import Positive
from byzlab.core.randomness import normal_like
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, by_client
from .kernels.distances import row_norms
from .kernels.means import clipping_scales, combine
from .mean import Weighting
from .support.needs import Needs


class DPFedAvg(Aggregator):
    """(sum_i clip(x_i) + N(0, (noise_multiplier bound)^2)) / the expected cohort. It doesn't use f.

    A run selects clients by Poisson sampling, and a round that nobody joins still gets its noise.
    Outside a run the divisor is n, and no epsilon is computed.
    """

    claims = ("anonymous", "robust", "size_free")
    least_rows = 0

    def __init__(
        self,
        bound: Positive = 1.0,
        noise_multiplier: Positive | None = None,
        epsilon: Positive | None = None,
        delta: Delta = 1e-5,
        weighting: Weighting = "uniform",
    ) -> None:
        if weighting == "size":
            raise ValueError("weights by size would let one client exceed what the noise hides")
        self.bound, self.budget = bound, Budget(noise_multiplier, epsilon, delta)

    @property
    def needs(self) -> Needs:
        return replace(super().needs, budget=self.budget)

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        rows = updates.deltas
        total = normal_like(rows.new_empty(rows.shape[1]), self.budget.fresh(context.rng))
        total *= self.budget.multiplier * self.bound
        if len(rows):
            norms = row_norms(rows)
            context.log["norms"] = by_client(updates, norms)
            total += combine(rows, clipping_scales(norms, self.bound))
        return Aggregate(
            total / (self.budget.expected_cohort or max(1, len(rows))), np.ones(len(rows))
        )
