"""Attacks that train on wrong labels."""

import numpy as np
from torch import Tensor

from attacks.base import Attack


class LabelFlip(Attack):
    """Trains with each label y replaced by C - 1 - y, for C classes."""

    def poison_batch(
        self, inputs: Tensor, labels: Tensor, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        return inputs, self.scene.dataset.num_classes - 1 - labels
