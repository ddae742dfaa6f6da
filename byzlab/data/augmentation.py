"""Random changes to a whole batch of training images at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class CropAndFlip:
    """Shifts each image by up to `padding` pixels each way, and mirrors half of them."""

    fill: Sequence[float]  # per channel, for the pixels that come into view
    padding: int = 4

    def __call__(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        count, channels, height, width = images.shape
        pad = self.padding
        shape = count, channels, height + 2 * pad, width + 2 * pad
        draws = rng.integers(2 * pad + 1, size=(2, count)), rng.random(count) < 0.5
        # A blocking copy would wait for the GPU, once per client and step.
        fill, (top, left), mirrored = (
            torch.as_tensor(values).to(images.device, non_blocking=True)
            for values in (self.fill, *draws)
        )
        padded = fill.to(images.dtype).view(-1, 1, 1).expand(shape).contiguous()
        padded[..., pad : pad + height, pad : pad + width] = images
        crops = padded.unfold(2, height, 1).unfold(3, width, 1)
        chosen = crops[torch.arange(count, device=images.device), :, top, left]
        return torch.where(mirrored.view(-1, 1, 1, 1), chosen.flip(3), chosen)
