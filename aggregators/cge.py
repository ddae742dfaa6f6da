"""Comparative gradient elimination.

Gupta, Liu and Vaidya, "Byzantine Fault-Tolerant Distributed Machine Learning Using Stochastic
Gradient Descent (SGD) and Norm-Based Comparative Gradient Elimination (CGE)", 2020.
"""

import numpy as np

from aggregators.base import Aggregator, HonestMajority
from aggregators.kernels.distances import row_norms
from aggregators.kernels.means import weighted_mean
from byzlab.core.judgement import Aggregate, Context
from byzlab.core.updates import Updates


class ComparativeGradientElimination(HonestMajority, Aggregator):
    """The mean of the n - f rows with the smallest norms. Needs n > 2f."""

    claims = ("anonymous", "robust", "size_free", "unanimous")

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        n = len(updates)
        weights = np.zeros(n)
        weights[np.argsort(row_norms(updates.deltas), kind="stable")[: n - context.f]] = 1
        return Aggregate(weighted_mean(updates.deltas, weights), weights)
