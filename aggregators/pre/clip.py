"""Clipping each row to a fixed norm."""

from dataclasses import replace

import numpy as np

from byzlab.config.ranges import Positive
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context

from ..base import PreAggregator
from ..kernels.distances import row_norms
from ..kernels.means import clipping_scales, scale_rows


class Clip(PreAggregator):
    """x_i <- x_i min(1, bound / |x_i|). It doesn't use f."""

    claims = ("anonymous", "robust", "size_free")

    def __init__(self, bound: Positive = 2.0) -> None:
        self.bound = bound

    def transform(self, updates: Updates, context: Context) -> tuple[Updates, None]:
        return clipped(updates, row_norms(updates.deltas), self.bound), None


def clipped(updates: Updates, norms: np.ndarray, bound: float) -> Updates:
    if norms.max() <= bound:
        return updates
    return replace(updates, deltas=scale_rows(updates.deltas, clipping_scales(norms, bound)))
