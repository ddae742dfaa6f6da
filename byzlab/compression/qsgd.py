"""Stochastic quantisation (QSGD).

Alistarh, Grubic, Li, Tomioka and Vojnovic, "QSGD: Communication-Efficient SGD via Gradient
Quantization and Encoding", NeurIPS 2017.
"""

import math

import numpy as np
import torch
from torch import Tensor

from byzlab.compression.base import Compressor, Draws
from byzlab.config.ranges import PositiveCount


class QSGD(Compressor):
    """Rounds each entry at random to a multiple of the row's L2 norm / `levels`, without bias.

    A message is the norm, and one of 2 `levels` + 1 whole numbers for each entry.
    """

    def __init__(self, levels: PositiveCount = 127) -> None:
        self.levels = levels

    def compress(self, rows: Tensor, draws: Draws) -> Tensor:
        unit = (rows.norm(dim=1, keepdim=True) / self.levels).clamp_(torch.finfo(rows.dtype).tiny)
        uniform = np.stack([rng.random(rows.shape[1], np.float32) for rng in draws])
        steps = (rows / unit).add_(torch.from_numpy(uniform).to(rows.device)).floor_()
        return steps.clamp_(-self.levels, self.levels).mul_(unit)

    def bits(self, size: int, float_bits: int) -> int:
        return float_bits + size * (2 * self.levels).bit_length()

    def variance(self, size: int) -> float:
        return min(size / self.levels**2, math.sqrt(size) / self.levels)
