"""Adaptive robust clipping."""

import numpy as np

from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context

from ..base import HonestMajority, PreAggregator
from ..kernels.distances import row_norms
from .clip import clipped


class AdaptiveRobustClipping(HonestMajority, PreAggregator):
    """Clips the floor(2f (n - f) / n) longest rows to the norm of the next. Needs n > 2f.

    Allouah et al., "Adaptive Gradient Clipping for Robust Federated Learning", ICLR 2025.
    """

    claims = ("anonymous", "robust", "size_free", "unanimous")

    def transform(self, updates: Updates, context: Context) -> tuple[Updates, None]:
        n, f, norms = len(updates), context.f, row_norms(updates.deltas)
        return clipped(updates, norms, np.sort(norms)[n - 1 - 2 * f * (n - f) // n]), None
