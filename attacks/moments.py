"""Statistics of the honest updates that several attacks start from."""

import torch
from torch import Tensor

from attacks.base import View


def honest_mean(view: View) -> Tensor:
    return view.reduce_honest(lambda honest: honest.mean(dim=0))


def honest_moments(view: View) -> tuple[Tensor, Tensor]:
    """Each coordinate's mean and sample deviation; the deviation of one row is 0."""

    def moments(honest: Tensor) -> Tensor:
        mean = honest.mean(dim=0)
        variance = (honest - mean).square_().sum(dim=0) / max(1, len(honest) - 1)
        return torch.stack([mean, variance.sqrt_()])

    mean, deviation = view.reduce_honest(moments)
    return mean, deviation
