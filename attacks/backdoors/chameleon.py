"""Chameleon's training.

Dai and Li, "Chameleon: Adapting to Peer Images for Planting Durable Backdoors in Federated
Learning", ICML 2023.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from byzlab.config.ranges import Count, Positive, PositiveCount
from byzlab.core.tasks import Task

from ..base import Attack, Scene, View
from .tools import one_epoch, output_layer

_MOMENTUM, _STAGES, _DECAY = 0.9, 5, 0.3


def contrastive_loss(
    features: Tensor, labels: Tensor, anchor_weights: Tensor, temperature: float
) -> Tensor:
    """The supervised contrastive loss of Khosla et al. An anchor with no peer counts as 0."""
    unit = normalize(features, dim=1)
    is_self = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    logits = (unit @ unit.T / temperature).masked_fill(is_self, torch.finfo(unit.dtype).min)
    peers = (labels[:, None] == labels) & ~is_self
    sums = torch.where(peers, logits.log_softmax(dim=1), 0).sum(dim=1)
    return -(anchor_weights * sums / peers.sum(dim=1).clamp(min=1)).mean()


@dataclass(eq=False)
class Contrastive(Attack):
    """Moves poisoned samples' features among the target's, and then trains only the last layer.

    The first stage is `epochs` of contrastive loss, in which the target's anchors count
    `target_weight` times. Its rate starts at `lr`, and falls to 0.3 of itself after each fifth.
    """

    target: Count = 0
    epochs: PositiveCount = 10
    lr: Positive = 0.015
    temperature: Positive = 0.07
    target_weight: Positive = 6.0

    def prepare(self, scene: Scene) -> None:
        self._head, places = output_layer(scene)
        if places.numel() == scene.layout.size:
            raise ValueError("it shapes the features before the last layer, and the model has none")
        self._is_head = places.new_zeros(scene.layout.size, dtype=torch.bool)
        self._is_head[places] = True
        self._first_stages: dict[int, Tensor] = {}  # until this round's rows are crafted

    def alter_task(self, task: Task) -> Task:
        shaped = self._shape_features(task)
        self._first_stages[task.client] = shaped - task.start.weights
        return replace(
            task,
            start=replace(task.start, weights=shaped),
            projection=lambda weights: torch.where(self._is_head, weights, shaped),
        )

    def craft(self, view: View) -> Tensor:
        return view.own + torch.stack([self._first_stages.pop(client) for client in view.ids])

    def _shape_features(self, task: Task) -> Tensor:
        scene, weights = self.scene, task.start.weights.clone()
        data, rng = scene.data(task.client), scene.keys.rng("contrast", task.client, task.round)
        velocity = torch.zeros_like(weights)
        for epoch in range(self.epochs):
            lr = self.lr * _DECAY ** (_STAGES * epoch // self.epochs)
            for batch in one_epoch(data, rng):
                samples = batch.inputs, batch.labels
                if task.poison is not None:
                    samples = task.poison(*samples, rng)
                gradient = scene.model.feature_gradient(weights, samples, self._head, self._loss)
                velocity = gradient.add_(velocity, alpha=_MOMENTUM)
                weights.sub_(velocity, alpha=lr)
        return weights

    def _loss(self, features: Tensor, labels: Tensor) -> Tensor:
        weights = torch.where(labels == self.target, self.target_weight, 1.0)
        return contrastive_loss(features, labels, weights, self.temperature)
