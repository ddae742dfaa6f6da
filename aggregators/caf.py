"""The covariance-bound agnostic filter.

Allouah, Guerraoui and Stephan, "Towards Trustworthy Federated Learning with Untrusted
Participants", ICML 2025.
"""

import numpy as np

from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, HonestMajority
from .kernels.distances import centred_gram
from .kernels.means import weighted_mean
from .kernels.spectral import top_component

# Copies of the farthest row leave with it, though rounding puts them a little nearer.
_ROUNDING = 1e-5


class CovarianceBoundAgnosticFilter(HonestMajority, Aggregator):
    """Weights c_i start at 1, and while their sum exceeds n - 2f, c_i <- c_i (1 - t_i / max t).

    t_i is a row's squared projection on the top eigenvector of the weighted covariance, and the
    maximum is over rows that still have weight. The answer is the weighted mean of the step with
    the least top eigenvalue. Needs n > 2f.
    """

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        n = len(updates)
        products = centred_gram(updates.deltas)
        weights = np.isfinite(products.diagonal()).astype(float)
        best, least = weights.copy(), np.inf
        while weights.sum() > n - 2 * context.f:
            rows = np.flatnonzero(weights)
            shares = weights[rows] / weights.sum()
            variance, projections = top_component(products[np.ix_(rows, rows)], shares)
            if variance < least:
                best, least = weights.copy(), variance
            if not projections.any():
                break
            remaining = 1 - projections / projections.max()
            weights[rows] *= np.where(remaining > _ROUNDING, remaining, 0)
        return Aggregate(weighted_mean(updates.deltas, best), best)
