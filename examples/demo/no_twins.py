"""A rule that looks sound: it stops copied rows and long rows, which most fixed attacks send."""

import torch

from byzlab import Aggregator


class NoTwins(Aggregator):
    """Drops rows that have a twin, or over 4 times the median norm, and averages the rest."""

    def aggregate(self, updates, context):
        rows = updates.deltas
        norms = rows.norm(dim=1)
        has_twin = (torch.cdist(rows, rows) < 0.01 * norms.median()).sum(dim=1) > 1
        kept = ~has_twin & (norms <= 4 * norms.median())
        return rows[kept].mean(dim=0) if kept.any() else rows[0] * 0
