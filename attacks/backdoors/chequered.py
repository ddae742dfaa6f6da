"""A chequered square of any size and place, for defences that expect a small one in a corner."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import PositiveShare, Share

from ..base import Scene
from .trigger import Trigger

_SQUARES = 3  # along a side


@dataclass(eq=False)
class Chequered(Trigger):
    """Stamps a black and white square, whose `side` is a share of the image's.

    `down` and `across` place it, from 0 at the top left to 1 at the bottom right. One that is None
    is drawn anew for each image, in training and in testing.
    """

    side: PositiveShare = 0.25
    down: Share | None = 0.5
    across: Share | None = 0.5

    def prepare(self, scene: Scene) -> None:
        super().prepare(scene)
        shortest = min(scene.image_shape()[1:])
        self._size = min(shortest, max(2, round(self.side * shortest)))
        self._mean, self._std = scene.dataset.pixel_scale.like(scene.dataset.train.inputs)

    def stamp(self, inputs: Tensor, client: int | None = None) -> Tensor:
        return self.poisoned(inputs, client, self.scene.keys.rng("places"))

    def poisoned(self, inputs: Tensor, client: int | None, rng: np.random.Generator) -> Tensor:
        rows = self._squares(self.down, inputs, 2, rng)[:, None, :, None]
        columns = self._squares(self.across, inputs, 3, rng)[:, None, None, :]
        ink = ((rows + columns + 1) % 2 - self._mean) / self._std
        return torch.where((rows >= 0) & (columns >= 0), ink, inputs)

    def _squares(
        self, place: float | None, inputs: Tensor, dim: int, rng: np.random.Generator
    ) -> Tensor:
        """Along one dimension, the number of the square that each pixel is in, or -1."""
        room = inputs.shape[dim] - self._size
        starts = rng.integers(room + 1, size=len(inputs)) if place is None else round(place * room)
        offsets = np.arange(inputs.shape[dim]) - np.reshape(starts, (-1, 1))
        squares = offsets * min(_SQUARES, self._size) // self._size
        is_inside = (offsets >= 0) & (offsets < self._size)
        return torch.from_numpy(np.where(is_inside, squares, -1)).to(
            inputs.device, non_blocking=True
        )
