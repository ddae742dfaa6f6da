"""Adaptive robust clipping."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context
from byzlab.protocol.neighbourhoods import Neighbourhoods

from ..base import HonestMajority, PreAggregator
from ..kernels.distances import row_norms
from .clip import clipped


class AdaptiveRobustClipping(HonestMajority, PreAggregator):
    """Clips the floor(2f (n - f) / n) longest rows to the norm of the next. Needs n > 2f.

    Allouah et al., "Adaptive Gradient Clipping for Robust Federated Learning", ICLR 2025.
    """

    claims = ("anonymous", "robust", "size_free", "unanimous")
    stacks = True

    def transform(self, updates: Updates, context: Context) -> tuple[Updates, None]:
        return replace(updates, deltas=_clipped(updates.deltas, len(updates), context.f)), None

    def transform_stack(self, stack: Neighbourhoods) -> tuple[Tensor, None]:
        return _clipped(stack.table, stack.size, stack.f), None


def _clipped(rows: Tensor, n: int, f: int) -> Tensor:
    """Each n rows in turn are clipped together."""
    norms = row_norms(rows).reshape(-1, n)
    return clipped(rows, norms, np.sort(norms)[:, n - 1 - 2 * f * (n - f) // n, None])
