"""Rand-k sparsification.

Stich, Cordonnier and Jaggi, "Sparsified SGD with Memory", NeurIPS 2018.
"""

import numpy as np
import torch
from torch import Tensor

from byzlab.compression.base import Draws, Sparsifier


class RandK(Sparsifier):
    """Keeps k random entries of the d, times d / k, which is unbiased with omega = d / k - 1.

    The positions follow from a seed that the server knows, so they cost nothing to send, and an
    attacker can't choose its own.
    """

    def positions(self, rows: Tensor, count: int, draws: Draws) -> Tensor:
        drawn = [rng.choice(rows.shape[1], count, replace=False, shuffle=False) for rng in draws]
        return torch.from_numpy(np.stack(drawn)).to(rows.device)

    def position_bits(self, size: int, count: int) -> int:
        return 0
