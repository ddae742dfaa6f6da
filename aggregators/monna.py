"""MoNNA.

Farhadkhani, Guerraoui, Gupta, Hoang, Pinot and Stephan, "Robust Collaborative Learning with Linear
Gradient Overhead", ICML 2023.
"""

import numpy as np

from byzlab.config.ranges import Count
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, HonestMajority, by_client
from .kernels.distances import row_norms
from .kernels.means import weighted_mean
from .kernels.order import coordinate_median
from .kernels.scores import lowest


class MoNNA(HonestMajority, Aggregator):
    """The mean of the n - f rows nearest the `trusted` client's, itself included. Needs n > 2f.

    In a round without that client, the coordinate median stands in for its row. On a graph, each
    node trusts itself.
    """

    claims = ("offset_free", "size_free", "unanimous")
    follows_clients = True

    def __init__(self, trusted: Count = 0) -> None:
        self.trusted_client = trusted

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        trusted = self.trusted_client if context.node is None else context.node.id
        rows, is_pivot = updates.deltas, updates.ids == trusted
        pivot = rows[is_pivot.argmax()] if is_pivot.any() else coordinate_median(rows)
        distances = row_norms(rows, pivot)
        context.log["pivot"] = trusted if is_pivot.any() else "median"
        context.log["scores"] = by_client(updates, distances)
        kept = lowest(np.where(is_pivot, -1, distances), len(rows) - context.f)
        return Aggregate(weighted_mean(rows, kept), kept)
