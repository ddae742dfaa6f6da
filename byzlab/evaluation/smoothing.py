"""Prediction by a vote of noisy copies of the model, and what that vote certifies.

Xie, Chen, Chen and Li, "CRFL: Certifiably Robust Federated Learning against Backdoor Attacks",
ICML 2021.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from byzlab.config.ranges import Count, Positive, PositiveCount, PositiveShare
from byzlab.core.randomness import normal_like
from byzlab.data.dataset import Split
from byzlab.engines.function import ModelFunction

_COPIES_AT_ONCE = 16
_CURVE_STEPS = 20


@dataclass(frozen=True)
class Threat:
    """The one-round backdoor that a certificate is against."""

    round: PositiveCount
    attackers: PositiveCount = 1
    scale: Positive = 1.0  # of their updates
    poisoned: PositiveShare = 1.0  # of each batch


@dataclass(frozen=True)
class Vote:
    copies: Count = 1000  # 0: no vote
    std: Positive = 0.01
    alpha: Annotated[float, Field(gt=0, lt=1)] = 0.001
    samples: PositiveCount = 1000  # of the test set, drawn at random
    threat: Threat | None = None


@dataclass(frozen=True)
class Smoothing:
    """The clipping and noise in training that a certificate rests on."""

    vote: Vote
    radius: Callable[[int], float]  # the model's clipping norm, by round
    std: float  # of the noise that it adds


def count_votes(
    vote: Vote, function: ModelFunction, weights: Tensor, inputs: Tensor, rng: np.random.Generator
) -> np.ndarray:
    """`[samples, classes]`."""
    counts = torch.zeros_like(function.predict(weights, inputs), dtype=torch.long)
    for done in range(0, vote.copies, _COPIES_AT_ONCE):
        copies = weights.expand(min(_COPIES_AT_ONCE, vote.copies - done), -1)
        noisy = normal_like(copies, rng).mul_(vote.std).add_(weights)
        chosen = function.predict(noisy, inputs).argmax(dim=2).T
        counts.scatter_add_(1, chosen, torch.ones_like(chosen))
    return counts.cpu().numpy()


def certified_divergences(counts: np.ndarray, alpha: float) -> np.ndarray:
    """How far, in KL, the copies' distribution may move with the winner unchanged; 0 abstains.

    It is -log(1 - (sqrt a - sqrt b)^2), with Hoeffding's bounds on the two largest shares.
    """
    copies = counts.sum(axis=1)
    second, first = np.sort(np.pad(counts, ((0, 0), (1, 0))), axis=1)[:, -2:].T / copies
    margin = np.sqrt(math.log(1 / alpha) / (2 * copies))
    gap = np.sqrt((first - margin).clip(min=0)) - np.sqrt((second + margin).clip(max=1))
    return -np.log1p(-(gap.clip(min=0) ** 2))


def trigger_factor(
    threat: Threat,
    vote: Vote,
    radius: Callable[[int], float],
    training_std: float,
    rounds: int,
    local_movement: float,
) -> float:
    """The largest certified trigger norm is this factor times sqrt(divergence).

    The paper's corollary for logistic regression. `local_movement` is an attacker's share of the
    mean, times its steps and their rate.
    """

    def kept_apart(round_number: int, std: float) -> float:
        return math.erf(radius(round_number) / (std * math.sqrt(2)))

    between = range(threat.round + 1, rounds)
    contraction = kept_apart(rounds, vote.std) * math.prod(
        kept_apart(number, training_std) for number in between
    )
    norm = radius(threat.round)
    lipschitz = math.sqrt(2 + 2 * norm + norm**2)
    pull = threat.attackers * local_movement * threat.scale * threat.poisoned * lipschitz
    return training_std / (pull * math.sqrt(2 * contraction))


def smoothed_fields(
    vote: Vote,
    function: ModelFunction,
    weights: Tensor,
    test: Split,
    rng: np.random.Generator,
    factor: float | None,
) -> dict[str, Any]:
    """For the summary. A radius is 0 where the vote abstains or is wrong."""
    test = test.take(rng.permutation(len(test))[: vote.samples])
    counts = count_votes(vote, function, weights, test.inputs, rng)
    divergences = certified_divergences(counts, vote.alpha)
    right = counts.argmax(axis=1) == test.labels.cpu().numpy()
    roots = np.sqrt(divergences) * right
    fields = {
        "smoothed_accuracy": float(right.mean()),
        "abstained": float((divergences == 0).mean()),
        "certified_accuracy": float((roots > 0).mean()),
        "certified_weight_radius": float(roots.mean()) * vote.std * math.sqrt(2),
    }
    if factor is None:
        return fields
    radii = factor * roots
    curve = [
        [float(at), float(((radii >= at) & (radii > 0)).mean())]
        for at in np.linspace(0, radii.max(), _CURVE_STEPS + 1)
    ]
    return fields | {"certified_trigger_radius": float(radii.mean()), "certified_curve": curve}
