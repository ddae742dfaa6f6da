"""Byz-DASHA-PAGE.

Rammal, Gruntkowska, Fedin, Gorbunov and Richtárik, "Communication Compression for Byzantine
Robust Learning: New Efficient Algorithms and Improved Rates", AISTATS 2024.
"""

from torch import Tensor

from byzlab.algorithms.base import GradientEstimator
from byzlab.algorithms.cohort import Cohort
from byzlab.config.ranges import PositiveShare


class DashaPage(GradientEstimator):
    """g_i += Q(h' - h - momentum (g_i - h)), so only a client's first message is sent whole.

    On a shared coin, h' is the full gradient. Otherwise it is h plus the change in one batch's
    gradient since the client's last round. By default the coin's `probability` is a batch's share
    of a client's samples, and `momentum` is 1 / (2 omega + 1).
    """

    keeps_estimates = True

    def __init__(
        self, probability: PositiveShare | None = None, momentum: PositiveShare | None = None
    ) -> None:
        self.probability, self.momentum = probability, momentum

    def sends_dense(self, round_number: int, is_first: bool) -> bool:
        return is_first

    def vectors_kept(self, samples: int) -> int:
        return 2

    def samples_processed(self, planned: int, held: int, round_number: int, is_first: bool) -> int:
        return held if is_first or self._is_full(round_number) else 2 * planned

    def train_cohort(self, cohort: Cohort) -> Tensor:
        weights, old = cohort.weights, cohort.recall("gradient")
        if self._is_full(cohort.round):
            [new] = cohort.steps(cohort.shards, weights)
        else:
            new = old + cohort.changes_since("point")
        cohort.keep("gradient", new)
        for state in cohort.states:
            state["point"] = weights
        momentum = self.momentum or 1 / (2 * self.compression_variance + 1)
        return new - old - momentum * (cohort.recall("estimate") - old)

    def _is_full(self, round_number: int) -> bool:
        return self.is_heads(round_number, self.probability or self.batch_share)
