"""The scaled sign.

Karimireddy, Rebjock, Stich and Jaggi, "Error Feedback Fixes SignSGD and other Gradient Compression
Schemes", ICML 2019.
"""

import torch
from torch import Tensor

from byzlab.compression.base import Compressor, Draws


class ScaledSign(Compressor):
    """One bit for each entry's sign, and the row's mean magnitude. A zero counts as positive."""

    unbiased = False

    def compress(self, rows: Tensor, draws: Draws) -> Tensor:
        magnitude = rows.abs().mean(dim=1, keepdim=True)
        return torch.where(rows < 0, -magnitude, magnitude)

    def bits(self, size: int, float_bits: int) -> int:
        return float_bits + size
