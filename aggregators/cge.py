"""Comparative gradient elimination.

Gupta, Liu and Vaidya, "Byzantine Fault-Tolerant Distributed Machine Learning Using Stochastic
Gradient Descent (SGD) and Norm-Based Comparative Gradient Elimination (CGE)", 2020.
"""

import numpy as np

from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, HonestMajority
from .kernels.distances import row_norms
from .kernels.means import weighted_mean


class ComparativeGradientElimination(HonestMajority, Aggregator):
    """The mean of the n - f rows with the smallest norms. Needs n > 2f."""

    claims = ("anonymous", "robust", "size_free", "unanimous")

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        n = len(updates)
        weights = np.zeros(n)
        weights[np.argsort(row_norms(updates.deltas), kind="stable")[: n - context.f]] = 1
        return Aggregate(weighted_mean(updates.deltas, weights), weights)
