"""Nearest-neighbour mixing.

Allouah et al., "Fixing by Mixing: A Recipe for Optimal Byzantine ML under Heterogeneity",
AISTATS 2023.
"""

from dataclasses import replace

import numpy as np

from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context

from ..base import HonestMajority, PreAggregator
from ..kernels.distances import squared_distances
from ..kernels.means import combine


class NearestNeighbourMixing(HonestMajority, PreAggregator):
    """Each row becomes the mean of its n - f nearest rows, itself included. Needs n > 2f."""

    def transform(self, updates: Updates, context: Context) -> tuple[Updates, np.ndarray]:
        n, kept = len(updates), len(updates) - context.f
        squared = squared_distances(updates.deltas)
        np.fill_diagonal(squared, -1)  # A row comes before its own duplicates.
        mixing = np.zeros((n, n))
        nearest = np.argsort(squared, axis=1, kind="stable")[:, :kept]
        np.put_along_axis(mixing, nearest, 1 / kept, axis=1)
        return replace(updates, deltas=combine(updates.deltas, mixing)), mixing
