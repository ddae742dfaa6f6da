"""CRFL.

Xie, Chen, Chen and Li, "CRFL: Certifiably Robust Federated Learning against Backdoor Attacks",
ICML 2021.
"""

from dataclasses import replace

import torch
from torch import Tensor

from byzlab.config.ranges import NonNegative, Positive
from byzlab.core.randomness import normal_like
from byzlab.core.updates import Updates
from byzlab.evaluation.smoothing import Smoothing, Vote
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator
from .kernels.distances import row_norms
from .kernels.means import weighted_mean
from .mean import Weighting, mean_weights
from .support.needs import Needs


class CRFL(Aggregator):
    """Averages, then clips the model to min(bound, start + growth t). It doesn't use f.

    The clipped model is the one evaluated. From round 2, clients get it with normal noise of
    deviation `std`. A run ends with the `vote` of noisy copies, and its certificate.
    """

    claims = ("anonymous",)
    averages_buffers = places_model = True

    def __init__(
        self,
        bound: Positive = 15.0,
        start: Positive = 2.0,
        growth: NonNegative = 0.1,
        std: NonNegative = 0.01,
        weighting: Weighting = "auto",
        vote: Vote = Vote(),  # noqa: B008
    ) -> None:
        self.bound, self.start, self.growth, self.std = bound, start, growth, std
        self.weighting, self.vote = weighting, vote

    @property
    def needs(self) -> Needs:
        return replace(super().needs, smoothing=Smoothing(self.vote, self.radius, self.std))

    def radius(self, round_number: int) -> float:
        return min(self.bound, self.start + self.growth * round_number)

    def broadcast(self, weights: Tensor, context: Context) -> Tensor:
        if context.round == 1:
            return weights
        return weights + self.std * normal_like(weights, context.rng)

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        weights = mean_weights(updates, context, self.weighting)
        mean = weighted_mean(updates.deltas, weights)
        start = torch.zeros_like(mean) if context.weights is None else context.weights
        model, radius = start.double() + mean, self.radius(context.round)
        norm = float(row_norms(model[None])[0])
        context.log.update(norm=norm, radius=radius)
        clipped = mean if norm <= radius else (model * (radius / norm) - start).to(mean)
        return Aggregate(clipped, weights)
