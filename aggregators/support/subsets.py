"""Rules that average the best of all subsets of n - f rows."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations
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
_SLACK = 1.001  # for rounding in the bounds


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
        guess = np.sort(np.argsort(np.sort(squared, axis=1)[:, size - 1])[:size])
        ceiling = self._spreads(squared[np.ix_(guess, guess)][None])[0]
        best, least = guess, np.inf
        for left_out in _batches(_left_out(n, context.f), n):
            members = np.ones((len(left_out), n))
            np.put_along_axis(members, left_out, 0, axis=1)
            hopeful = self._hopeful(members, squared, ceiling * _SLACK)
            for rows in _batches(hopeful.nonzero()[1].reshape(-1, size), size**2):
                spreads = self._spreads(squared[rows[:, :, None], rows[:, None, :]])
                if spreads.min() < least:
                    best, least = rows[spreads.argmin()], spreads.min()
        weights = np.isin(np.arange(n), best)
        return Aggregate(weighted_mean(updates.deltas, weights), weights)

    def _hopeful(self, members: np.ndarray, squared: np.ndarray, ceiling: float) -> np.ndarray:
        """Those of `[subsets, n]` memberships whose spread isn't plainly above the ceiling."""
        return members[~(members @ (squared > ceiling) * members).any(axis=1)]

    @abstractmethod
    def _spreads(self, squared: np.ndarray) -> np.ndarray:
        """What to minimise, for each of `[subsets, size, size]` squared distances.

        It is no less than the largest of them.
        """


@lru_cache(maxsize=4)
def _left_out(n: int, f: int) -> np.ndarray:
    """`[subsets, f]`, in the order in which the lowest ids win a tie."""
    return np.array(list(combinations(range(n), f))[::-1], int)


def _batches(rows: np.ndarray, elements_each: int) -> Iterator[np.ndarray]:
    height = 1 + _BATCH_ELEMENTS // elements_each
    return (rows[start : start + height] for start in range(0, len(rows), height))
