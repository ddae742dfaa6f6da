"""Byz-EF21.

Rammal, Gruntkowska, Fedin, Gorbunov and Richtárik, "Communication Compression for Byzantine
Robust Learning: New Efficient Algorithms and Improved Rates", AISTATS 2024.
"""

from torch import Tensor

from byzlab.algorithms.base import GradientEstimator
from byzlab.algorithms.cohort import Cohort


class EF21(GradientEstimator):
    """g_i += C(the full gradient - g_i). A client's first message is sent whole.

    With `full` false, a batch's gradient stands in for the full one.
    """

    keeps_estimates = needs_contraction = True

    def __init__(self, full: bool = True) -> None:
        self.full = full

    def sends_dense(self, round_number: int, is_first: bool) -> bool:
        return is_first

    def samples_processed(self, planned: int, held: int, round_number: int, is_first: bool) -> int:
        return held if self.full else planned

    def train_cohort(self, cohort: Cohort) -> Tensor:
        [step] = cohort.steps(cohort.shards if self.full else cohort.batches, cohort.weights)
        return step - cohort.recall("estimate")
