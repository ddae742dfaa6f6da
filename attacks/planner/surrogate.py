"""The attackers' stand-in for honest training, and their measure of harm, on their own samples."""

import numpy as np
import torch
from torch import Tensor

from byzlab.data.dataset import Split
from byzlab.errors import Illegal

from ..base import Scene

_MARGIN_BLUR, _RIVALS_BLUR = 0.7, 0.2  # in logits


class Surrogate:
    """Its harm is a smooth error rate or, where there are no classes, the logarithm of the loss."""

    def __init__(self, scene: Scene, samples: Split) -> None:
        self._model, self._samples = scene.model, samples
        self._has_classes = scene.dataset.has_classes

    def gradient(self, weights: Tensor) -> Tensor:
        """Of the training loss, which honest clients descend."""
        return self._model.gradient(weights, self._samples).nan_to_num_(0.0, 0.0, 0.0)

    @torch.enable_grad()
    def harm_gradient(self, weights: Tensor) -> Tensor:
        """Up to a positive factor."""
        if not self._has_classes:
            return self.gradient(weights)
        leaf = weights.detach().requires_grad_()
        logits = self._model.predict(leaf, self._samples.inputs)
        labels = self._samples.labels[:, None]
        rivals = logits.scatter(1, labels, -torch.inf) / _RIVALS_BLUR
        margins = logits.gather(1, labels)[:, 0] - _RIVALS_BLUR * rivals.logsumexp(dim=1)
        accuracy = (margins / _MARGIN_BLUR).sigmoid().mean()
        return torch.autograd.grad(-accuracy, leaf)[0].nan_to_num_(0.0, 0.0, 0.0)


def draw_samples(scene: Scene, data: Split, count: int, rng: np.random.Generator) -> Split:
    """Equally many of each class, since the attackers' own shares may be far from everyone's."""
    if not len(data):
        raise Illegal("this attack plans on its clients' data, and fake clients have none")
    if not scene.dataset.has_classes:
        return data.take(np.sort(rng.permutation(len(data))[:count]))
    labels = data.labels.cpu().numpy()
    classes = rng.permutation(np.unique(labels))[:count]
    pools = (rng.permutation(np.flatnonzero(labels == label)) for label in classes)
    return data.take(np.concatenate([np.resize(pool, count // len(classes)) for pool in pools]))
