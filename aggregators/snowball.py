"""Snowball.

Qin, Chen, Zhi, Yan and Deng, "Resisting Backdoor Attacks in Federated Learning via Bidirectional
Elections and Individual Perspective", AAAI 2024.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from byzlab.config.ranges import Count, PositiveCount, PositiveShare
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, by_client, outlier_verdicts
from .kernels.clusters import calinski_harabasz, seeded_means
from .kernels.distances import squared_distances
from .kernels.means import weighted_mean
from .kernels.scores import lowest
from .mean import Weighting, mean_weights
from .support.output_layer import find_output_layer

_BATCH_SIZE, _DRAWS = 8, 10
# Just above what the authors' MNIST runs need, so that larger ones cost no more.
_MOST_COORDINATES, _MOST_PAIRS = 2500, 600


class Snowball(Aggregator):
    """Elects a few rows by their clusters, then adds those that differ from them in familiar ways.

    On the first and last layers, each row runs k-means from itself and the `suspects` share of
    farthest rows, and votes for its own cluster. The `elected` share with most votes is kept. After
    `warmup` rounds, an autoencoder of their differences adds the share `step` at a time, up to
    `keep`. It doesn't use f.
    """

    claims = ("size_free", "unanimous")

    def __init__(
        self,
        suspects: PositiveShare = 0.2,
        elected: PositiveShare = 0.1,
        keep: PositiveShare = 0.5,
        step: PositiveShare = 0.05,
        warmup: Count = 24,
        epochs: Count = 270,
        tuning_epochs: Count = 30,
        hidden: PositiveCount = 256,
        latent: PositiveCount = 64,
        weighting: Weighting = "uniform",
    ) -> None:
        if keep < elected:
            raise ValueError(f"keep = {keep} is below the share that is elected first, {elected}")
        self.suspects, self.elected, self.keep, self.step = suspects, elected, keep, step
        self.warmup, self.epochs, self.tuning_epochs = warmup, epochs, tuning_epochs
        self.hidden, self.latent, self.weighting = hidden, latent, weighting

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        n = len(updates)
        layers = [updates.deltas[:, part].detach() for part in _outer_tensors(context)]
        suspects = max(1, min(_count(self.suspects, n), n - 2))
        votes = np.sum([_votes(squared_distances(layer), suspects) for layer in layers], axis=0)
        context.log["votes"] = by_client(updates, votes)
        kept = lowest(-votes, max(2, _count(self.elected, n)))  # The first difference takes two.
        if context.round > self.warmup and kept.sum() < (size := int(self.keep * n + 1e-9)):
            rows = torch.cat(layers, dim=1)
            columns = np.sort(context.rng.permutation(rows.shape[1])[:_MOST_COORDINATES])
            with context.keys.global_generators(rows.device, "autoencoder", context.round):
                self._enlarge(kept, rows[:, columns].float(), size)
        weights = mean_weights(updates, context, self.weighting) * kept
        return Aggregate(weighted_mean(updates.deltas, weights), weights, outlier_verdicts(kept))

    def _enlarge(self, kept: np.ndarray, rows: Tensor, size: int) -> None:
        autoencoder = _Autoencoder(rows.shape[1], self.hidden, self.latent).to(rows)
        autoencoder.fit(rows[kept], self.epochs)
        while (room := size - int(kept.sum())) > 0:
            autoencoder.fit(rows[kept], self.tuning_epochs)
            errors = np.full(len(rows), np.inf)
            errors[~kept] = [autoencoder.error(rows[kept] - row) for row in rows[~kept]]
            kept |= lowest(errors, min(room, _count(self.step, len(rows))))


def _count(share: float, n: int) -> int:
    return math.ceil(share * n - 1e-9)


def _outer_tensors(context: Context) -> list[slice]:
    """The first layer's and the output layer's; outside a run, the whole row."""
    if (layout := context.layout) is None:
        return [slice(None)]
    modules = [name.rpartition(".")[0] for name in layout.shapes]
    output = find_output_layer(context, "Snowball takes the last one")
    outer = modules[0], modules[-1] if output is None else output.module
    return [part for part, at in zip(layout.slices.values(), modules, strict=True) if at in outer]


def _votes(squared: np.ndarray, suspects: int) -> np.ndarray:
    """A voter counts by its clustering's Calinski-Harabasz score, scaled to span 0 to 1."""
    n = len(squared)
    squared = np.nan_to_num(squared)
    squared /= squared.max() or 1
    ballots, scores = np.empty((n, n), bool), np.empty(n)
    for voter, order in enumerate(np.argsort(squared, axis=1, kind="stable")):
        labels = seeded_means(squared, [voter, *order[-suspects:]])
        ballots[voter], scores[voter] = labels == labels[voter], calinski_harabasz(squared, labels)
    spread = np.ptp(scores)
    return ((scores - scores.min()) / spread if spread else np.ones(n)) @ ballots


class _Autoencoder(nn.Module):
    """A variational one, of the sigmoids of differences between rows."""

    def __init__(self, width: int, hidden: int, latent: int) -> None:
        super().__init__()

        def stack(inputs: int, outputs: int) -> nn.Module:
            first, second = nn.Linear(inputs, hidden), nn.Linear(hidden, hidden)
            return nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), nn.Linear(hidden, outputs))

        self.encoder, self.decoder = stack(width, 2 * latent), stack(latent, width)
        for matrix in (p for p in self.parameters() if p.ndim == 2):
            nn.init.kaiming_normal_(matrix, nonlinearity="relu")

    def forward(self, differences: Tensor) -> tuple[Tensor, Tensor]:
        """Each one's squared error, and the divergence of its code from the prior."""
        inputs = differences.sigmoid()
        mean, raw = self.encoder(inputs).chunk(2, dim=1)
        log_variance = functional.softplus(raw)
        outputs = self.decoder(mean + torch.randn_like(mean) * (log_variance / 2).exp()).sigmoid()
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum(dim=1) / 2
        return (outputs - inputs).square().sum(dim=1), divergence

    @torch.enable_grad()
    def fit(self, rows: Tensor, epochs: int) -> None:
        pairs = (1 - torch.eye(len(rows))).nonzero()
        optimizer = torch.optim.Adam(self.parameters(), fused=True)
        for _ in range(epochs):
            for batch in pairs[torch.randperm(len(pairs))[:_MOST_PAIRS]].split(_BATCH_SIZE):
                optimizer.zero_grad()
                errors, divergences = self(rows[batch[:, 0]] - rows[batch[:, 1]])
                (errors + divergences).sum().backward()
                optimizer.step()

    @torch.no_grad()
    def error(self, differences: Tensor) -> float:
        """The mean over them, their negatives and several draws of each code."""
        errors, _ = self(torch.cat([differences, -differences]).repeat(_DRAWS, 1))
        return float(errors.mean().nan_to_num(torch.finfo(errors.dtype).max))
