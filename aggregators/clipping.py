"""Pre-aggregators that bound the rows' norms."""

from dataclasses import replace

import numpy as np

from byzlab.config.ranges import Positive
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context

from .base import HonestMajority, PreAggregator
from .kernels.distances import row_norms
from .kernels.means import clipping_scales, scale_rows


class Clip(PreAggregator):
    """x_i <- x_i min(1, bound / |x_i|). It doesn't use f."""

    claims = ("anonymous", "robust", "size_free")

    def __init__(self, bound: Positive = 2.0) -> None:
        self.bound = bound

    def transform(self, updates: Updates, context: Context) -> tuple[Updates, None]:
        return _clipped(updates, row_norms(updates.deltas), self.bound), None


class AdaptiveRobustClipping(HonestMajority, PreAggregator):
    """Clips the floor(2f (n - f) / n) longest rows to the norm of the next. Needs n > 2f.

    Allouah et al., "Adaptive Gradient Clipping for Robust Federated Learning", ICLR 2025.
    """

    claims = ("anonymous", "robust", "size_free", "unanimous")

    def transform(self, updates: Updates, context: Context) -> tuple[Updates, None]:
        n, f, norms = len(updates), context.f, row_norms(updates.deltas)
        return _clipped(updates, norms, np.sort(norms)[n - 1 - 2 * f * (n - f) // n]), None


def _clipped(updates: Updates, norms: np.ndarray, bound: float) -> Updates:
    if norms.max() <= bound:
        return updates
    return replace(updates, deltas=scale_rows(updates.deltas, clipping_scales(norms, bound)))
