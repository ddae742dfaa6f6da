"""Nearest-neighbour mixing.

Allouah et al., "Fixing by Mixing: A Recipe for Optimal Byzantine ML under Heterogeneity",
AISTATS 2023.
"""

from dataclasses import replace

import numpy as np
from torch import Tensor

from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context
from byzlab.protocol.neighbourhoods import Neighbourhoods

from ..base import HonestMajority, PreAggregator
from ..kernels.distances import distances_from_gram, squared_distances
from ..kernels.means import combine


class NearestNeighbourMixing(HonestMajority, PreAggregator):
    """Each row becomes the mean of its n - f nearest rows, itself included. Needs n > 2f."""

    stacks = True

    def transform(self, updates: Updates, context: Context) -> tuple[Updates, np.ndarray]:
        mixing = _mixing(squared_distances(updates.deltas), context.f)
        return replace(updates, deltas=combine(updates.deltas, mixing)), mixing

    def transform_stack(self, stack: Neighbourhoods) -> tuple[Tensor, np.ndarray]:
        mixing = _mixing(distances_from_gram(stack.products()), stack.f)
        rows = stack.table.unflatten(0, stack.index.shape)
        return rows.new_tensor(mixing).bmm(rows).flatten(0, 1), mixing


def _mixing(squared: np.ndarray, f: int) -> np.ndarray:
    """Each row's share in each new one, from `[..., n, n]` squared distances."""
    n, mixing = squared.shape[-1], np.zeros(squared.shape)
    squared[..., range(n), range(n)] = -1  # A row comes before its own duplicates.
    nearest = np.argsort(squared, axis=-1, kind="stable")[..., : n - f]
    np.put_along_axis(mixing, nearest, 1 / (n - f), axis=-1)
    return mixing
