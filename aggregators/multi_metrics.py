"""Multi-Metrics.

Huang, Li, Chen, Shi and Gao, "Multi-metrics Adaptively Identifies Backdoors in Federated
Learning", ICCV 2023.
"""

import numpy as np
from torch import Tensor

from byzlab.config.ranges import PositiveShare
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, by_client, outlier_verdicts
from .kernels.distances import inner_products, manhattan_sums, row_norms, squared_distances
from .kernels.means import weighted_mean
from .kernels.scores import lowest
from .mean import Weighting, mean_weights

_ROUNDING = 1e-6


class MultiMetrics(Aggregator):
    """The mean of the `keep` share of rows with the least x' Cov(x)^-1 x. It doesn't use f.

    x sums, over the other clients' models: the squared cosine distance, the Manhattan distance and
    the difference in norm. A singular covariance gets the pseudo-inverse.
    """

    claims = ("anonymous", "size_free", "unanimous")

    def __init__(self, keep: PositiveShare = 0.3, weighting: Weighting = "uniform") -> None:
        self.keep, self.weighting = keep, weighting

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        scores = _whitened_squares(_features(updates.deltas, context.weights))
        context.log["scores"] = by_client(updates, scores)
        kept = lowest(scores, max(1, int(round(self.keep * len(updates), 9))))
        weights = mean_weights(updates, context, self.weighting) * kept
        return Aggregate(weighted_mean(updates.deltas, weights), weights, outlier_verdicts(kept))


def _features(deltas: Tensor, start: Tensor | None) -> np.ndarray:
    """From the deltas, since the models' cosines are too near 1 to be told apart."""
    squares = row_norms(deltas) ** 2
    if start is not None:
        squares += 2 * inner_products(deltas, start) + row_norms(start[None])[0] ** 2
    norms = np.sqrt(squares.clip(min=0))
    gaps, products = np.abs(norms[:, None] - norms), 2 * np.outer(norms, norms)
    # |a - b|^2 = (|a| - |b|)^2 + 2 |a| |b| (1 - cos)
    across = squared_distances(deltas) - gaps**2
    angles = np.divide(across, products, out=(gaps > 0) * 1.0, where=products > 0).clip(0, 2)
    return np.stack([(angles**2).sum(axis=1), manhattan_sums(deltas), gaps.sum(axis=1)], axis=1)


def _whitened_squares(features: np.ndarray) -> np.ndarray:
    features = np.nan_to_num(features)
    features = features / np.where(features.any(axis=0), features.max(axis=0), 1)
    features = features[:, features.std(axis=0) > _ROUNDING]
    if not features.size:
        return np.zeros(len(features))
    deviations = features.std(axis=0, ddof=1)
    standard = features / deviations
    inverse = np.linalg.pinv(np.atleast_2d(np.cov(standard.T)), _ROUNDING**2, hermitian=True)
    return ((standard @ inverse) * standard).sum(axis=1)
