"""The unreliable client of Gupta, Luo, Ngo and Das (MUD-HoG), ESORICS 2022."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from byzlab.config.ranges import Positive, PositiveCount, PositiveShare, Share
from byzlab.core.tasks import Task

from .base import Attack, Scene


class Unreliable(Attack):
    """Trains on `batch_share` of its batches, and blurs each with probability `blur_share`.

    Its data are poor, but it is not malicious, and is never counted as an attacker.
    """

    malicious = False

    def __init__(
        self,
        batch_share: PositiveShare = 0.3,
        blur_share: Share = 0.5,
        kernel: PositiveCount = 7,
        sigma: Positive = 50.0,
    ) -> None:
        if kernel % 2 == 0:
            raise ValueError(f"kernel must be odd, not {kernel}")
        self.batch_share, self.blur_share = batch_share, blur_share
        self.kernel, self.sigma = kernel, sigma

    def prepare(self, scene: Scene) -> None:
        if not self.blur_share:
            return
        channels, height, width = scene.image_shape()
        if self.kernel // 2 >= min(height, width):
            raise ValueError(f"kernel = {self.kernel} is too large for {height}x{width} images")
        offsets = torch.arange(self.kernel, dtype=torch.float64) - self.kernel // 2
        bell = (-((offsets / self.sigma) ** 2) / 2).softmax(dim=0)
        self._filter = bell.outer(bell).repeat(channels, 1, 1, 1).to(scene.dataset.train.inputs)

    def alter_task(self, task: Task) -> Task:
        return replace(super().alter_task(task), batch_share=self.batch_share)

    def poison_batch(
        self, inputs: Tensor, labels: Tensor, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        if rng.random() >= self.blur_share:
            return inputs, labels
        padded = functional.pad(inputs, [self.kernel // 2] * 4, mode="reflect")
        return functional.conv2d(padded, self._filter, groups=len(self._filter)), labels
