"""SignGuard.

Xu et al., "Byzantine-robust Federated Learning through Collaborative Malicious Gradient
Filtering", ICDCS 2022.
"""

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import AtLeastOne, PositiveShare, Share
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, HonestMajority, outlier_verdicts
from .kernels.clusters import largest_cluster, mean_shift
from .kernels.distances import row_norms
from .kernels.means import clipping_scales, combine, normalised

_SMALLEST_BANDWIDTH = 1e-4  # The estimate is 0 when half of the rows have the same shares.


class SignGuard(HonestMajority, Aggregator):
    """The mean of the rows that pass two filters, each row clipped to the median norm M.

    A row's norm must lie in [lower M, upper M]. And it must be in the largest mean-shift cluster
    of the shares of positive, zero and negative values, counted in a random run of `fraction` of
    the coordinates. Needs n > 2f.
    """

    claims = ("anonymous", "robust", "size_free", "unanimous")

    def __init__(
        self,
        lower: Share = 0.1,
        upper: AtLeastOne = 3.0,
        fraction: PositiveShare = 0.1,
    ) -> None:
        self.lower, self.upper, self.fraction = lower, upper, fraction

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        rows, d = updates.deltas, updates.deltas.shape[1]
        norms = row_norms(rows)
        median = float(np.median(norms))
        width = max(1, int(self.fraction * d))
        start = int(context.rng.integers(d - width + 1))
        kept = (norms >= self.lower * median) & (norms <= self.upper * median)
        kept &= _usual_signs(rows[:, start : start + width])
        delta = combine(rows, normalised(kept) * clipping_scales(norms, median))
        return Aggregate(delta, kept, outlier_verdicts(kept))


def _usual_signs(rows: Tensor) -> np.ndarray:
    from scipy.spatial.distance import cdist

    if len(rows) < 4:  # The bandwidth would be each row's distance to itself.
        return np.ones(len(rows), bool)
    signs = [(rows > 0).sum(dim=1), (rows == 0).sum(dim=1), (rows < 0).sum(dim=1)]
    counts = torch.stack(signs, dim=1).cpu().numpy()
    features = counts / counts.max(axis=0).clip(min=1)
    # As scikit-learn's estimate_bandwidth(quantile=0.5) and bin_seeding, which the authors use.
    reaches = np.sort(cdist(features, features))[:, len(rows) // 2 - 1]
    bandwidth = max(float(reaches.mean()), _SMALLEST_BANDWIDTH)
    seeds = np.unique(np.round(features / bandwidth), axis=0) * bandwidth
    return largest_cluster(mean_shift(features, seeds, bandwidth))
