"""Divide and conquer.

Shejwalkar and Houmansadr, "Manipulating the Byzantine: Optimizing Model Poisoning Attacks and
Defenses for Federated Learning", NDSS 2021.
"""

import numpy as np
import torch

from byzlab.config.ranges import Positive, PositiveCount
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, HonestMajority, outlier_verdicts
from .kernels.distances import centred_gram
from .kernels.means import weighted_mean
from .kernels.spectral import top_component


class DivideAndConquer(HonestMajority, Aggregator):
    """The mean of the rows that survive every iteration.

    Each iteration samples `coordinates` columns, centres them, and removes the floor(c f) rows
    with the largest projections on the top singular vector. Needs n > 2f, and a row to be left.
    """

    # Not robust: a huge value passes if it lies in an unsampled column or off that one vector.
    claims = ("anonymous", "offset_free", "size_free", "unanimous")

    def __init__(
        self, coordinates: PositiveCount = 10_000, iterations: PositiveCount = 1, c: Positive = 1.0
    ) -> None:
        self.coordinates, self.iterations, self.c = coordinates, iterations, c

    def check(self, n: int, f: int) -> None:
        super().check(n, f)
        self.require(n > self.iterations * int(self.c * f), "n > iterations * floor(c f)", n, f)

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        n, d = updates.deltas.shape
        kept = np.ones(n, bool)
        for _ in range(self.iterations):
            columns = np.sort(context.rng.choice(d, min(d, self.coordinates), replace=False))
            sample = updates.deltas[:, torch.as_tensor(columns, device=updates.deltas.device)]
            _, scores = top_component(centred_gram(sample), np.full(n, 1 / n))
            kept[np.argsort(scores, kind="stable")[n - int(self.c * context.f) :]] = False
        return Aggregate(weighted_mean(updates.deltas, kept), kept, outlier_verdicts(kept))
