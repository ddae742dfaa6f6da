"""The pixel backdoor.

Gu, Dolan-Gavitt and Garg, "BadNets: Identifying Vulnerabilities in the Machine Learning Model
Supply Chain", 2017.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from byzlab.config.ranges import Count, PositiveCount

from .backdoors.trigger import Trigger
from .base import Scene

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


class Boxes:
    """White boxes on an image, or black ones if the images are white there, as FEMNIST's are."""

    def __init__(self, scene: Scene, boxes: Sequence[Box]) -> None:
        self._mask = box_mask(scene, boxes)
        mean, std = scene.dataset.pixel_scale.like(scene.dataset.train.inputs)
        own = scene.data(*scene.members).inputs if scene.members else mean[:0]
        background = (own.mean(dim=0) * std + mean)[:, self._mask].mean() if len(own) else 0
        self._ink = (float(background < _NEARLY_WHITE) - mean) / std

    def stamp(self, images: Tensor) -> Tensor:
        return torch.where(self._mask, self._ink, images)


@dataclass(eq=False)
class Backdoor(Trigger):
    """Stamps a white square on `poison_share` of its samples, and labels them `target`.

    `row` and `column` place the square's top left pixel; by default it is at the bottom right.
    """

    size: PositiveCount = 3
    row: Count | None = None
    column: Count | None = None

    def prepare(self, scene: Scene) -> None:
        super().prepare(scene)
        _, height, width = scene.image_shape()
        top = max(0, height - self.size) if self.row is None else self.row
        left = max(0, width - self.size) if self.column is None else self.column
        self._square = Boxes(scene, [(top, left, self.size, self.size)])

    def stamp(self, inputs: Tensor, client: int | None = None) -> Tensor:
        return self._square.stamp(inputs)
