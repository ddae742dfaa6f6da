"""Lockdown.

Huang, Hu, Chow, Ilhan, Tekin and Liu, "Lockdown: Backdoor Defense for Federated Learning with
Isolated Subspace Training", NeurIPS 2023.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from byzlab.algorithms import Algorithm, LocalRound
from byzlab.config.ranges import PositiveCount, PositiveShare, Share
from byzlab.core.layout import Layout, Payload
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator
from .kernels.means import weighted_mean
from .mean import Weighting, mean_weights
from .support.needs import Needs


class Lockdown(Aggregator):
    """Clients train inside sparse masks, and the model keeps the weights that most masks hold.

    The server averages the masked updates. The model that is evaluated has zeros where less than
    the share `quorum` of the clients' latest masks agree, but training goes on from the whole one.
    Outside a run, a row's mask is its nonzero entries. It doesn't use f.
    """

    claims = ("anonymous",)
    averages_buffers = follows_clients = places_model = True

    def __init__(
        self,
        density: PositiveShare = 0.25,
        rate: Share = 0.1,
        anneal_rounds: PositiveCount = 200,
        quorum: PositiveShare = 0.5,
        weighting: Weighting = "auto",
    ) -> None:
        self.density, self.rate, self.anneal_rounds = density, rate, anneal_rounds
        self.quorum, self.weighting = quorum, weighting

    @property
    def needs(self) -> Needs:
        training = partial(SubspaceTraining, self.density, self.rate, self.anneal_rounds)
        return replace(super().needs, algorithm=training)

    def broadcast(self, weights: Tensor, context: Context) -> Tensor:
        return weights + self.state.get("outvoted", 0)

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        masks = updates.payloads["mask"] > 0.5 if updates.payloads else updates.deltas != 0
        weights = mean_weights(updates, context, self.weighting)
        mean = weighted_mean(updates.deltas * masks, weights)
        latest = self.state.setdefault("masks", {})
        latest.update(zip(updates.ids.tolist(), map(torch.clone, masks), strict=True))
        holders = sum(mask.int() for mask in latest.values())
        agreed = torch.as_tensor(holders >= math.ceil(self.quorum * len(latest) - 1e-9))
        context.log["density"] = float(agreed.float().mean())

        start = torch.zeros_like(mean) if context.weights is None else context.weights
        self.state["outvoted"] = torch.where(agreed | (holders == 0), 0, start + mean).detach()
        return Aggregate(torch.where(agreed, mean, -start), weights)


@dataclass(eq=False)
class SubspaceTraining(Algorithm):
    """All start with one random mask. In each round a client swaps a few of its weights for others.

    After training it prunes the smallest in each tensor: the share `rate`, which falls along a
    cosine to 0 in `anneal_rounds`. Before it next trains, it adds as many by their gradient.
    """

    density: float
    rate: float
    anneal_rounds: int

    def reply_shapes(self, size: int) -> dict[str, tuple[int, ...]]:
        return {"mask": (size,)}

    def begin(self, weights: Tensor, local: LocalRound) -> Tensor:
        layout = local.model.layout
        if "mask" not in local.state:
            first = first_mask(layout, self.density, local.keys.rng("first mask"))
            local.state.update(mask=first.to(weights.device), pruned=[])
        mask = local.notes["mask"] = local.state["mask"].clone()
        start = weights * mask
        if any(local.state["pruned"]):
            gradient = torch.zeros_like(start)
            for batch in local.epoch():
                gradient += local.model.gradient(start, batch)
            gains = gradient.abs().nan_to_num().masked_fill(mask, -1)
            for part, count in zip(layout.slices.values(), local.state["pruned"], strict=True):
                mask[part][gains[part].topk(count).indices] = True
        return start

    def correct(self, gradient: Tensor, local: LocalRound) -> Tensor:
        return gradient.mul_(local.notes["mask"])

    def reply(self, delta: Tensor, local: LocalRound) -> Payload:
        mask, progress = local.notes["mask"], min(1, local.task.round / self.anneal_rounds)
        share = self.rate * (1 + math.cos(math.pi * progress)) / 2
        sizes = (local.task.start.weights + delta).abs().nan_to_num().masked_fill(~mask, torch.inf)
        pruned = []
        for part in local.model.layout.slices.values():
            pruned.append(math.ceil(share * int(mask[part].sum())))
            mask[part][sizes[part].topk(pruned[-1], largest=False).indices] = False
        local.state.update(mask=mask, pruned=pruned)
        delta.mul_(mask)
        return {"mask": mask.to(delta)}


def first_mask(layout: Layout, density: float, rng: np.random.Generator) -> Tensor:
    """Erdos-Renyi-Kernel: each tensor keeps weights in proportion to the sum of its dimensions."""
    sizes = np.array([shape.numel() for shape in layout.shapes.values()])
    claims = np.array([sum(shape) or 1 for shape in layout.shapes.values()])
    counts, is_dense = sizes, np.zeros(len(sizes), bool)
    while not is_dense.all():
        unit = (density * sizes.sum() - sizes[is_dense].sum()) / claims[~is_dense].sum()
        counts = np.where(is_dense, sizes, unit * claims)
        if (counts <= sizes).all():
            break
        is_dense |= counts > sizes
    pairs = zip(sizes, counts.astype(int), strict=True)
    return torch.from_numpy(np.concatenate([rng.permutation(size) < k for size, k in pairs]))
