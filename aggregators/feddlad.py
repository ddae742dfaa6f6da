"""FedDLAD.

Ding, Yang and Huang, "FedDLAD: A Federated Learning Dual-Layer Anomaly Detection Framework for
Enhancing Resilience Against Backdoor Attacks", IJCAI 2025.
"""

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import NonNegative, PositiveShare, Share
from byzlab.core.matrices import map_column_blocks
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, by_client, outlier_verdicts
from .kernels.distances import cosines, cosines_from_gram, model_gram, row_norms
from .kernels.means import clipping_scales, normalised, scale_rows, weighted_mean
from .kernels.order import sorted_rows
from .kernels.scores import lowest
from .mean import Weighting, mean_weights


class FedDLAD(Aggregator):
    """Averages the best connected models, after clipping them and negating outlying entries.

    The `reference` share with the lowest connectivity outlier factors sets the bound, its median
    norm. Entries more than `fence` interquartile ranges outside their quartiles change sign. Up to
    the `pardoned` share of the others joins, by its cosine with the reference. It doesn't use f.
    """

    claims = ("anonymous", "size_free", "unanimous")

    def __init__(
        self,
        reference: PositiveShare = 0.48,
        pardoned: Share = 0.12,
        fence: NonNegative = 0.6,
        weighting: Weighting = "uniform",
    ) -> None:
        self.reference, self.pardoned, self.fence = reference, pardoned, fence
        self.weighting = weighting

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        n, norms = len(updates), row_norms(updates.deltas)
        factors = outlier_factors(
            1 - cosines_from_gram(model_gram(updates.deltas, context.weights))
        )
        context.log["scores"] = by_client(updates, factors)
        trusted = lowest(factors, max(1, round(self.reference * n)))
        rows = scale_rows(updates.deltas, clipping_scales(norms, float(np.median(norms[trusted]))))
        map_column_blocks(rows, lambda block: self._negate_outliers(rows[:, block]))

        shares = normalised(mean_weights(updates, context, self.weighting) * trusted)
        likeness = cosines(rows, weighted_mean(rows, shares)).clip(min=0) * ~trusted
        likeness *= lowest(-likeness, round(self.pardoned * n))
        weights = trusted.sum() * shares + np.count_nonzero(likeness) * normalised(likeness)
        return Aggregate(weighted_mean(rows, weights), weights, outlier_verdicts(weights))

    def _negate_outliers(self, rows: Tensor) -> None:
        ordered, last = sorted_rows(rows.T), len(rows) - 1
        low, high = (
            torch.lerp(ordered[:, int(at)], ordered[:, min(int(at) + 1, last)], at % 1)
            for at in (last / 4, 3 * last / 4)
        )
        reach = self.fence * (high - low)
        rows.copy_(torch.where((rows < low - reach) | (rows > high + reach), -rows, rows))


def outlier_factors(points: np.ndarray) -> np.ndarray:
    """The connectivity outlier factor (Tang et al., 2002), with every other point a neighbour.

    As in PyOD, a point's chain visits the others in order of their distance from it.
    """
    from scipy.spatial.distance import cdist

    n, distances = len(points), cdist(points, points)
    is_earlier = np.tri(n, k=-1, dtype=bool)[1:]
    chains = np.zeros(n)
    for row, order in enumerate(np.argsort(distances, axis=1, kind="stable")):
        links = distances[order[1:]][:, order].min(axis=1, where=is_earlier, initial=np.inf)
        chains[row] = links @ np.arange(n - 1, 0, -1)
    others = chains.sum() - chains
    return np.divide(chains * (n - 1), others, out=np.ones(n), where=others > 0)
