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
from .kernels.picks import successive_krum


def bulyan_picks(squared: np.ndarray, f: int) -> np.ndarray:
    """Whether each row is picked, from `[problems, n, n]` squared distances."""
    return successive_krum(squared, f, squared.shape[1] - 2 * f)


class Bulyan(Aggregator):
    """Krum picks n - 2f rows, one at a time, rescoring the rest after each.

    Each coordinate is then the mean of the n - 4f picked values nearest their median. Needs
    n >= 4f + 3. The weights say which rows were picked.
    """

    def check(self, n: int, f: int) -> None:
        self.require(n >= 4 * f + 3, "n >= 4f + 3", n, f)

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        n, f = len(updates), context.f
        (picked,) = bulyan_picks(squared_distances(updates.deltas)[None], f)
        delta = mean_near_median(updates.deltas, n - 4 * f, np.flatnonzero(picked))
        return Aggregate(delta, picked)
