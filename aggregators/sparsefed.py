"""SparseFed.

Panda, Mahloujifar, Bhagoji, Chakraborty and Mittal, "SparseFed: Mitigating Model Poisoning Attacks
in Federated Learning with Sparsification", AISTATS 2022.
"""

import torch

from byzlab.config.ranges import BelowOne, Positive, PositiveCount
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, by_client
from .kernels.distances import row_norms
from .kernels.magnitudes import largest_magnitudes
from .kernels.means import clipping_scales, combine, normalised


class SparseFed(Aggregator):
    """The top k entries of the clipped mean, with error feedback. It doesn't use f.

    V <- momentum V + mean_i clip(x_i), and E <- E + V. The entries that make the step are zeroed
    in both. k is a tenth of the coordinates by default.
    """

    claims = ("anonymous", "robust", "size_free")

    def __init__(
        self, k: PositiveCount | None = None, bound: Positive = 1.0, momentum: BelowOne = 0.0
    ) -> None:
        self.k, self.bound, self.momentum = k, bound, momentum

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        rows, norms = updates.deltas, row_norms(updates.deltas)
        mean = combine(rows, normalised(updates.multipliers) * clipping_scales(norms, self.bound))
        velocity = mean + self.momentum * self.state.get("velocity", 0)
        error = velocity + self.state.get("error", 0)
        k = min(self.k or -(-len(mean) // 10), len(mean))
        top, delta = largest_magnitudes(error, k), torch.zeros_like(mean)
        delta[top] = error[top]
        error[top] = velocity[top] = 0
        self.state.update(velocity=velocity, error=error)
        context.log.update(k=k, norms=by_client(updates, norms))
        return Aggregate(delta, updates.multipliers)
