"""How much of an update is white noise."""

import numpy as np
import torch
from torch import Tensor

from ..kernels.order import coordinate_median
from .usual_range import UsualRange

_MEDIAN_NORMAL_MAGNITUDE = 0.6745
_LEAST_NOISE = 0.3  # about a tenth of an update's energy
_PIECE = 1 << 20  # steps held at a time


def noisy(units: Tensor, trusted: np.ndarray, deviations: float) -> np.ndarray:
    levels = noise_levels(units)
    return UsualRange.of(levels[trusted], deviations).exceeded(levels) & (levels > _LEAST_NOISE)


def noise_levels(units: Tensor) -> np.ndarray:
    """Each unit row's median difference between adjacent coordinates, where most rows are smooth.

    Honest gradients barely vary on that quarter of the positions, but white noise is the same
    everywhere. Pure Gaussian noise scores about 1.
    """
    n, d = units.shape
    if d < 2:
        return np.zeros(n)
    pieces = units[:, : d - d % 2].split(2 * max(1, _PIECE // n), dim=1)
    loudness = torch.cat([coordinate_median(_steps(piece)) for piece in pieces]).float()
    quiet = loudness <= torch.kthvalue(loudness, max(1, len(loudness) // 4)).values
    groups = units.split(max(1, 2 * _PIECE // d))
    medians = torch.cat([coordinate_median(_steps(group)[:, quiet].T) for group in groups])
    return medians.double().cpu().numpy() * (d / 2) ** 0.5 / _MEDIAN_NORMAL_MAGNITUDE


def _steps(rows: Tensor) -> Tensor:
    return (rows[:, 1::2] - rows[:, :-1:2]).abs_()
