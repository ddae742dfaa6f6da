"""Bucketing.

Karimireddy, He and Jaggi, "Byzantine-Robust Learning on Heterogeneous Datasets via Bucketing",
ICLR 2022.
"""

import numpy as np

from byzlab.config.ranges import PositiveCount
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context

from ..base import PreAggregator
from ..kernels.means import combine


class Bucketing(PreAggregator):
    """Shuffles the rows and averages each run of s; the last run may be shorter.

    The next stage sees ceil(n / s) rows and the same f, since each attacker can spoil a bucket.
    """

    claims = ("offset_free", "robust", "size_free", "unanimous")
    merges_rows = True

    def __init__(self, s: PositiveCount = 2) -> None:
        self.s = s

    def restate(self, n: int, f: int) -> tuple[int, int]:
        return -(-n // self.s), f

    def transform(self, updates: Updates, context: Context) -> tuple[Updates, np.ndarray]:
        n = len(updates)
        mixing = np.zeros((self.restate(n, context.f)[0], n))
        mixing[np.arange(n) // self.s, context.rng.permutation(n)] = 1
        mixing /= mixing.sum(axis=1, keepdims=True)
        # Rounding can carry a mean of the largest finite values over the top.
        means = combine(updates.deltas, mixing).nan_to_num_()
        sizes, multipliers = mixing @ updates.sizes, mixing @ updates.multipliers
        return Updates.of(means, sizes=sizes, multipliers=multipliers), mixing
