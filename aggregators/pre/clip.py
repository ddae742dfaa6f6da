"""Clipping each row to a fixed norm."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from byzlab.config.ranges import Positive
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context
from byzlab.protocol.neighbourhoods import Neighbourhoods

from ..base import PreAggregator
from ..kernels.distances import row_norms
from ..kernels.means import clipping_scales, scale_rows


class Clip(PreAggregator):
    """x_i <- x_i min(1, bound / |x_i|). It doesn't use f."""

    claims = ("anonymous", "robust", "size_free")
    stacks = True

    def __init__(self, bound: Positive = 2.0) -> None:
        self.bound = bound

    def transform(self, updates: Updates, context: Context) -> tuple[Updates, None]:
        return replace(updates, deltas=self._clipped(updates.deltas)), None

    def transform_stack(self, stack: Neighbourhoods) -> tuple[Tensor, None]:
        return self._clipped(stack.table), None

    def _clipped(self, rows: Tensor) -> Tensor:
        return clipped(rows, row_norms(rows), self.bound)


def clipped(rows: Tensor, norms: np.ndarray, bounds: np.ndarray | float) -> Tensor:
    """`norms` has a value for each row, in any shape that `bounds` broadcasts to."""
    if (norms <= bounds).all():
        return rows
    return scale_rows(rows, clipping_scales(norms, bounds).ravel())
