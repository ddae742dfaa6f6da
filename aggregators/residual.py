"""Residual-based reweighting.

Fu, Xie, Li and Chen, "Attack-Resistant Federated Learning with Residual-based Reweighting",
arXiv:1912.11464, 2019.
"""

from math import sqrt

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import Positive, PositiveShare
from byzlab.core.matrices import empty_matrix, map_column_blocks
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator
from .kernels.means import normalised, weighted_mean
from .kernels.order import middle, sorted_rows

_NORMAL_CONSISTENCY = 1.4826  # the deviation of a normal law whose median absolute value is 1
_SMALLEST_SCALE = 1e-7


class ResidualReweighting(Aggregator):
    """In each coordinate, a repeated-median line is fitted to the values against their ranks.

    A value's confidence is min(1, lam sqrt(2 / n) / |e|), for its studentised residual e, and a
    value with less than `threshold` is moved onto the line. A row's weight is the square of its
    confidences' sum, each times the deviation of that coordinate's confidences. Needs n >= 3 and
    n >= 2f + 2.
    """

    def __init__(self, lam: Positive = 2.0, threshold: PositiveShare = 0.1) -> None:
        self.lam, self.threshold = lam, threshold

    def check(self, n: int, f: int) -> None:
        self.require(n >= max(3, 2 * f + 2), "n >= 3 and n >= 2f + 2", n, f)

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        rows = updates.deltas
        corrected = empty_matrix(len(rows), rows)

        def correct(block: slice) -> Tensor:
            columns = rows[:, block].T.to(torch.promote_types(rows.dtype, torch.float32))
            ordered, order = columns.contiguous().sort(dim=1, stable=True)
            confidence, values = self._confidence_and_values(ordered)
            corrected[:, block] = torch.empty_like(values).scatter_(1, order, values).T
            trust = confidence * confidence.std(dim=1, keepdim=True)
            return torch.empty_like(trust).scatter_(1, order, trust).sum(dim=0).double()

        totals = normalised(torch.stack(map_column_blocks(rows, correct)).sum(dim=0))
        weights = totals**2 if totals.any() else np.ones(len(rows))
        return Aggregate(weighted_mean(corrected, weights), weights)

    def _confidence_and_values(self, ordered: Tensor) -> tuple[Tensor, Tensor]:
        n = ordered.shape[1]
        ranks = torch.arange(n, dtype=ordered.dtype, device=ordered.device) - (n - 1) / 2
        median, rise = middle(ordered)[:, None], _repeated_median_slope(ordered, ranks) * ranks
        residuals = (ordered - median - rise).abs()
        typical = middle(sorted_rows(residuals)[:, 1:])[:, None]
        scale = _NORMAL_CONSISTENCY * (1 + 5 / (n - 1)) * typical + _SMALLEST_SCALE
        leverage = 1 / n + ranks**2 / (ranks**2).sum()
        tolerated = self.lam * sqrt(2 / n) * (1 - leverage).sqrt() * scale
        confidence = (tolerated / residuals).nan_to_num_().clamp_(max=1)
        return confidence, torch.where(confidence < self.threshold, median + rise, ordered)


def _repeated_median_slope(ordered: Tensor, ranks: Tensor) -> Tensor:
    """`[width, 1]`: the median over i of the median over j of the slope from value i to j."""
    medians = torch.empty_like(ordered)
    for i in range(len(ranks)):
        slopes = (ordered - ordered[:, i, None]).div_(ranks - ranks[i])
        slopes[:, i] = torch.inf  # sorted last, and left out
        medians[:, i] = middle(sorted_rows(slopes)[:, :-1])
    return middle(sorted_rows(medians))[:, None]
