"""Byz-VR-MARINA, and its version 2.0.

Gorbunov, Horváth, Richtárik and Gidel, "Variance Reduction is an Antidote to Byzantines: Better
Rates, Weaker Assumptions and Communication Compression as a Cherry on the Top", ICLR 2023.
Rammal, Gruntkowska, Fedin, Gorbunov and Richtárik, "Communication Compression for Byzantine
Robust Learning: New Efficient Algorithms and Improved Rates", AISTATS 2024.
"""

from typing import Literal

import torch
from torch import Tensor

from byzlab.algorithms.base import GradientEstimator
from byzlab.algorithms.cohort import Cohort
from byzlab.config.ranges import PositiveShare
from byzlab.core.layout import Payload


class Marina(GradientEstimator):
    """On a shared coin, g_i is the full gradient, sent whole. Otherwise g_i = g + Q(D_i).

    D_i is the gradient at the new model less that at the old, on one batch, and g is the last
    aggregate. In `version` 2 it is the client's own last g_i. The coin's `probability` is by
    default the smaller of a batch's share of a client's samples and 1 / (1 + omega).
    """

    def __init__(
        self, probability: PositiveShare | None = None, version: Literal[1, 2] = 1
    ) -> None:
        self.probability = probability
        self.keeps_estimates, self.adds_to = (False, "aggregate") if version == 1 else (True, None)

    def sends_dense(self, round_number: int, is_first: bool) -> bool:
        usual = min(self.batch_share, 1 / (1 + self.compression_variance))
        is_heads = self.is_heads(round_number, self.probability or usual)
        return is_heads or (is_first and self.keeps_estimates)

    def vectors_kept(self, samples: int) -> int:
        return int(self.keeps_estimates)

    def samples_processed(self, planned: int, held: int, round_number: int, is_first: bool) -> int:
        return held if self.sends_dense(round_number, is_first) else 2 * planned

    def send(self, weights: Tensor) -> Payload:
        if self.keeps_estimates:
            return {}
        return {"aggregate": torch.zeros_like(weights), "previous": weights} | self.state

    def after_aggregation(self, aggregate: Tensor, weights: Tensor) -> None:
        if not self.keeps_estimates:
            self.state.update(aggregate=aggregate, previous=weights)

    def train_cohort(self, cohort: Cohort) -> Tensor:
        weights, keeps = cohort.weights, self.keeps_estimates
        if self.sends_dense(cohort.round, is_first=False):
            base = cohort.recall("estimate") if keeps else cohort.payload["aggregate"]
            messages = cohort.steps(cohort.shards, weights)[0] - base
        elif keeps:
            messages = cohort.changes_since("point")
        else:
            new, old = cohort.steps(cohort.batches, weights, cohort.payload["previous"])
            messages = new - old
        for state in cohort.states if keeps else ():
            state["point"] = weights
        return messages
