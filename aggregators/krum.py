"""Krum.

Blanchard et al., "Machine Learning with Adversaries: Byzantine Tolerant Gradient Descent",
NeurIPS 2017.
"""

import numpy as np

from byzlab.config.ranges import Positive, PositiveCount
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context
from byzlab.protocol.neighbourhoods import Combined, Neighbourhoods

from .base import Aggregator
from .kernels.distances import distances_from_gram, squared_distances
from .kernels.means import weighted_mean
from .kernels.scores import lowest


def krum_scores(squared: np.ndarray, neighbours: int, power: float = 2) -> np.ndarray:
    """Each row's sum of distance^power to its nearest other rows, from squared distances."""
    nearest = np.sort(squared, axis=-1)[..., 1 : neighbours + 1]
    with np.errstate(over="ignore"):
        return (nearest ** (power / 2)).sum(axis=-1)


class Krum(Aggregator):
    """The row with the least sum of squared distances to its n - f - 2 nearest other rows.

    Needs n >= 2f + 3. For reproductions, `neighbours` and `power` replace the count and the
    exponent; an explicit count needs only n > 2f and n > neighbours.
    """

    stacks = True

    def __init__(self, neighbours: PositiveCount | None = None, power: Positive = 2) -> None:
        self.neighbours = neighbours
        self.power = power

    def check(self, n: int, f: int) -> None:
        if self.neighbours is None:
            self.require(n >= 2 * f + 3, "n >= 2f + 3", n, f)
        else:
            self.require(n > 2 * f, "n > 2f", n, f)
            self.require(n > self.neighbours, f"n > neighbours = {self.neighbours}", n, f)

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        kept = self.choose(squared_distances(updates.deltas), context.f)
        return Aggregate(weighted_mean(updates.deltas, kept), kept)

    def aggregate_stack(self, stack: Neighbourhoods) -> Combined:
        return stack.averaged(self.choose(distances_from_gram(stack.products()), stack.f))

    def choose(self, squared: np.ndarray, f: int) -> np.ndarray:
        """Whether each row is kept, from `[..., n, n]` squared distances."""
        n = squared.shape[-1]
        scores = krum_scores(squared, self.neighbours or n - f - 2, self.power)
        return lowest(scores, self._kept(n, f))

    def _kept(self, n: int, f: int) -> int:
        return 1
