"""Label flipping."""

import numpy as np
from torch import Tensor

from .base import Attack, Scene


class LabelFlip(Attack):
    """Trains with each label y replaced by C - 1 - y, for C classes."""

    def prepare(self, scene: Scene) -> None:
        scene.require_classes()

    def poison_batch(
        self, inputs: Tensor, labels: Tensor, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        return inputs, self.scene.dataset.num_classes - 1 - labels
