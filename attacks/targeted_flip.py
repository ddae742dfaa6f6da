"""Targeted label flipping."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import Count
from byzlab.data.dataset import Split

from .base import Attack, Scene


class TargetedFlip(Attack):
    """Trains with the `sources` labelled as `target`; with `swap`, also the other way round.

    It succeeds on a test sample of a relabelled class that is given the wrong label it trains on.
    """

    def __init__(
        self, sources: Sequence[Count] | Count = (1,), target: Count = 7, swap: bool = False
    ) -> None:
        self.sources = [sources] if isinstance(sources, int) else list(sources)
        self.target, self.swap = target, swap
        if not self.sources or target in self.sources:
            raise ValueError(f"sources must hold one class or more, and not the target, {target}")
        if swap and len(self.sources) > 1:
            raise ValueError(f"swap needs a single source, not {self.sources}")

    def prepare(self, scene: Scene) -> None:
        scene.check_class("target", self.target)
        for source in self.sources:
            scene.check_class("sources", source)
        dataset = scene.dataset
        self._relabelled = torch.arange(dataset.num_classes, device=dataset.train.labels.device)
        self._relabelled[self.sources] = self.target
        if self.swap:
            self._relabelled[self.target] = self.sources[0]

    def poison_batch(
        self, inputs: Tensor, labels: Tensor, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        return inputs, self._relabelled[labels]

    def success_set(self) -> Split:
        test = self.scene.dataset.test
        wanted = self._relabelled[test.labels]
        changed = wanted != test.labels
        return Split(test.inputs[changed], wanted[changed])
