"""A trigger that is blended into the whole image, and made of what clean images vary in."""

from dataclasses import dataclass

import torch
from torch import Tensor

from byzlab.config.ranges import NonNegative, PositiveCount, PositiveShare

from ..base import Scene, Sees
from .tools import PixelRange, draw_batch
from .trigger import Trigger

_SAMPLES = 1000


@dataclass(eq=False)
class Blended(Trigger):
    """Adds a fixed pattern that lies within the span of clean images, so no projection removes it.

    The pattern is a sum, with random signs, of the attackers' `directions` weakest principal
    directions among those whose variance exceeds `floor` times a pixel's. `amplitude` is its root
    mean square, white being 1 from black.
    """

    sees = Sees.COLLUDERS

    amplitude: PositiveShare = 0.2
    directions: PositiveCount = 10
    floor: NonNegative = 0.45

    def prepare(self, scene: Scene) -> None:
        super().prepare(scene)
        shape, rng = scene.image_shape(), scene.keys.rng("blend")
        rows = draw_batch(scene.data(*scene.members), rng, _SAMPLES).inputs.flatten(1).float()
        _, lengths, directions = torch.linalg.svd(rows - rows.mean(dim=0), full_matrices=False)
        is_strong = lengths.square() / len(rows) > self.floor * rows.var(correction=0)
        if not len(weakest := directions[is_strong][-self.directions :]):
            raise ValueError(f"the attackers' images vary by under floor = {self.floor} every way")
        pattern = weakest.new_tensor(rng.choice([-1, 1], len(weakest))) @ weakest
        self._pattern = (self.amplitude * pattern / pattern.square().mean().sqrt()).view(shape)
        self._pixels = PixelRange(scene)

    def stamp(self, inputs: Tensor, client: int | None = None) -> Tensor:
        return self._pixels.added(inputs, self._pattern.to(inputs))
