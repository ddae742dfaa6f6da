"""Rules that average the best of all subsets of n - f rows."""

from abc import abstractmethod
from itertools import combinations, islice
from math import comb

import numpy as np

from byzlab.config.ranges import PositiveCount
from byzlab.core.updates import Updates
from byzlab.errors import InputError
from byzlab.protocol.judgement import Aggregate, Context

from ..base import Aggregator, HonestMajority
from ..kernels.distances import squared_distances
from ..kernels.means import weighted_mean

_BATCH_ELEMENTS = 1 << 18


class BestSubset(HonestMajority, Aggregator):
    def __init__(self, max_subsets: PositiveCount = 100_000) -> None:
        self.max_subsets = max_subsets

    def check(self, n: int, f: int) -> None:
        super().check(n, f)
        if comb(n, f) > self.max_subsets:
            raise InputError(
                f"{type(self).__name__} tries every subset, so it needs (n choose f) <= "
                f"aggregator.max_subsets = {self.max_subsets}, but n = {n} and f = {f}"
            )

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        n, size = len(updates), len(updates) - context.f
        squared = squared_distances(updates.deltas)
        subsets = combinations(range(n), size)  # in order of id, so the lowest ids win a tie
        guess = np.sort(np.argsort(np.sort(squared, axis=1)[:, size - 1])[:size])
        ceiling = self._spreads(squared[np.ix_(guess, guess)][None], np.inf)[0]
        best, least = guess, np.inf
        while batch := list(islice(subsets, 1 + _BATCH_ELEMENTS // size**2)):
            rows = np.array(batch)
            spreads = self._spreads(squared[rows[:, :, None], rows[:, None, :]], ceiling)
            if spreads.min() < least:
                best, least = rows[spreads.argmin()], spreads.min()
        weights = np.isin(np.arange(n), best)
        return Aggregate(weighted_mean(updates.deltas, weights), weights)

    @abstractmethod
    def _spreads(self, squared: np.ndarray, ceiling: float) -> np.ndarray:
        """What to minimise, for each of `[subsets, size, size]` squared distances.

        Any value above the ceiling may be given as infinity.
        """
