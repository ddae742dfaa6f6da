"""FLAME.

Nguyen et al., "FLAME: Taming Backdoors in Federated Learning", USENIX Security 2022.
"""

import numpy as np

from byzlab.config.ranges import NonNegative
from byzlab.core.randomness import normal_like
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, HonestMajority, outlier_verdicts
from .kernels.clusters import majority_cluster
from .kernels.distances import cosines_from_gram, model_gram, row_norms
from .kernels.means import clipping_scales, combine, normalised


class Flame(HonestMajority, Aggregator):
    """The mean of a majority cluster, clipped to S, plus normal noise of deviation `noise` * S.

    S is the median norm of all the rows, rejected ones included. HDBSCAN finds the cluster, of at
    least n // 2 + 1 rows, on cosine distances between the clients' models; outside a run, between
    their deltas. Needs n > 2f.
    """

    claims = ("anonymous", "robust", "size_free")

    def __init__(self, noise: NonNegative = 0.001) -> None:
        self.noise = noise

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        rows, norms = updates.deltas, row_norms(updates.deltas)
        bound = float(np.median(norms))
        kept = majority_cluster(1 - cosines_from_gram(model_gram(rows, context.weights)))
        delta = combine(rows, normalised(kept) * clipping_scales(norms, bound))
        delta += normal_like(delta, context.rng) * (self.noise * bound)
        return Aggregate(delta, kept, outlier_verdicts(kept))
