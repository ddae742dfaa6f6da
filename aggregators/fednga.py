"""Fed-NGA.

Zuo et al., "Byzantine-resilient Federated Learning Employing Normalized Gradients on Non-IID
Datasets", arXiv:2408.09539, 2024.
"""

import numpy as np

from byzlab.config.ranges import Positive
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, HonestMajority, by_client
from .kernels.distances import row_norms
from .kernels.means import combine, normalised
from .mean import Weighting, mean_weights


class FedNGA(HonestMajority, Aggregator):
    """step * mean_i x_i / |x_i|, in which a zero row counts as zero. Needs n > 2f."""

    claims = ("anonymous", "robust", "size_free")

    def __init__(self, step: Positive = 1.0, weighting: Weighting = "uniform") -> None:
        self.step, self.weighting = step, weighting

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        norms, weights = row_norms(updates.deltas), mean_weights(updates, context, self.weighting)
        context.log["norms"] = by_client(updates, norms)
        has_direction = norms >= np.finfo(float).tiny
        scales = np.divide(self.step, norms, out=np.zeros_like(norms), where=has_direction)
        return Aggregate(combine(updates.deltas, normalised(weights) * scales), weights)
