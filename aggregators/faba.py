"""FABA.

Xia, Tao, Hao and Li, "FABA: An Algorithm for Fast Aggregation against Byzantine Attacks in
Distributed Neural Networks", IJCAI 2019.
"""

import numpy as np

from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, HonestMajority
from .kernels.distances import squared_distances
from .kernels.means import weighted_mean

_SHRUNK = 1e-3  # Running sums that have lost this much are added up afresh.


class Faba(HonestMajority, Aggregator):
    """f times, drops the row furthest from the mean of those left; then averages. Needs n > 2f."""

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        # The row furthest from the mean has the largest sum of squared distances to the others.
        n, removed = len(updates), {}
        squared = squared_distances(updates.deltas).clip(max=np.finfo(float).max / (2 * n))
        kept, sums, largest = np.ones(n, bool), np.zeros(n), np.inf
        for left in range(n, n - context.f, -1):
            if sums[kept].max() < _SHRUNK * largest:
                sums = squared @ kept
                largest = sums[kept].max()
            row = np.flatnonzero(kept & (sums == sums[kept].max()))[-1]
            from_mean = sums[row] / left - (sums[kept] / left).mean() / 2
            removed[int(updates.ids[row])] = np.sqrt(max(0, from_mean))
            kept[row] = False
            sums -= squared[row]
        context.log["removed_at_distance"] = removed
        return Aggregate(weighted_mean(updates.deltas, kept), kept)
