"""Bulyan.

El Mhamdi, Guerraoui and Rouault, "The Hidden Vulnerability of Distributed Learning in Byzantium",
ICML 2018.
"""

import numpy as np

from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator
from .kernels.distances import squared_distances
from .kernels.order import mean_near_median
from .krum import krum_scores


class Bulyan(Aggregator):
    """Krum picks n - 2f rows, one at a time, rescoring the rest after each.

    Each coordinate is then the mean of the n - 4f picked values nearest their median. Needs
    n >= 4f + 3. The weights say which rows were picked.
    """

    def check(self, n: int, f: int) -> None:
        self.require(n >= 4 * f + 3, "n >= 4f + 3", n, f)

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        n, f = len(updates), context.f
        squared = squared_distances(updates.deltas)
        picked = np.zeros(n, bool)
        for _ in range(n - 2 * f):
            rest = np.flatnonzero(~picked)
            scores = krum_scores(squared[np.ix_(rest, rest)], max(1, len(rest) - f - 2))
            picked[rest[scores.argmin()]] = True
        delta = mean_near_median(updates.deltas, n - 4 * f, np.flatnonzero(picked))
        return Aggregate(delta, picked)
