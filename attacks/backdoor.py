"""The pixel backdoor, and what the others build on.

Gu, Dolan-Gavitt and Garg, "BadNets: Identifying Vulnerabilities in the Machine Learning Model
Supply Chain", 2017.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import Count, PositiveCount, Share
from byzlab.data.dataset import Split

from .base import Attack, Scene

Box = tuple[int, int, int, int]  # top row, left column, height, width

_NEARLY_WHITE = 0.9


def box_mask(scene: Scene, boxes: Sequence[Box]) -> Tensor:
    """`[height, width]`: true inside the boxes."""
    _, rows, columns = scene.image_shape()
    mask = torch.zeros(rows, columns, dtype=torch.bool, device=scene.dataset.train.inputs.device)
    for top, left, height, width in boxes:
        if not (0 <= top <= rows - height and 0 <= left <= columns - width):
            raise ValueError(
                f"a {height}x{width} trigger at row {top}, column {left} "
                f"does not fit {rows}x{columns} images"
            )
        mask[top : top + height, left : left + width] = True
    return mask


class Trigger:
    """White boxes on an image, or black ones if the images are white there, as FEMNIST's are."""

    def __init__(self, scene: Scene, boxes: Sequence[Box]) -> None:
        self._mask = box_mask(scene, boxes)
        mean, std = scene.dataset.pixel_scale.like(scene.dataset.train.inputs)
        own = scene.data(*scene.members).inputs if scene.members else mean[:0]
        background = (own.mean(dim=0) * std + mean)[:, self._mask].mean() if len(own) else 0
        self._ink = (float(background < _NEARLY_WHITE) - mean) / std

    def stamp(self, images: Tensor) -> Tensor:
        return torch.where(self._mask, self._ink, images)

    def stamp_others(self, split: Split, target: int) -> Split:
        """The samples of every other class, stamped and labelled as the target."""
        others = split.labels != target
        wanted = torch.full_like(split.labels[others], target)
        return Split(self.stamp(split.inputs[others]), wanted)


def mix_in(
    inputs: Tensor,
    labels: Tensor,
    poisoned: Tensor,
    target: int,
    share: float,
    rng: np.random.Generator,
) -> tuple[Tensor, Tensor]:
    """The batch, with each sample replaced by its poisoned one with probability `share`."""
    chosen = torch.from_numpy(rng.random(len(labels)) < share).to(labels.device, non_blocking=True)
    by_sample = chosen.view(-1, *[1] * (inputs.ndim - 1))
    return torch.where(by_sample, poisoned, inputs), torch.where(chosen, target, labels)


@dataclass(eq=False)
class Backdoor(Attack):
    """Stamps a white square on `poison_share` of its samples, and labels them `target`.

    `row` and `column` place the square's top left pixel; by default it is at the bottom right.
    """

    target: Count = 0
    poison_share: Share = 0.5
    size: PositiveCount = 3
    row: Count | None = None
    column: Count | None = None

    def prepare(self, scene: Scene) -> None:
        scene.check_class("target", self.target)
        _, height, width = scene.image_shape()
        top = max(0, height - self.size) if self.row is None else self.row
        left = max(0, width - self.size) if self.column is None else self.column
        self._trigger = Trigger(scene, [(top, left, self.size, self.size)])

    def poison_batch(
        self, inputs: Tensor, labels: Tensor, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        stamped = self._trigger.stamp(inputs)
        return mix_in(inputs, labels, stamped, self.target, self.poison_share, rng)

    def success_set(self) -> Split:
        return self._trigger.stamp_others(self.scene.dataset.test, self.target)
