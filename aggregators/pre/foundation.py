"""FoundationFL.

Fang, Nabavirazavi, Liu, Sun, Iyengar and Yang, "Do We Really Need to Design New Byzantine-robust
Aggregation Rules?", NDSS 2025.
"""

from dataclasses import replace

import numpy as np

from byzlab.config.ranges import PositiveCount
from byzlab.core.matrices import reduce_columns
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context

from ..base import HonestMajority, PreAggregator, by_client
from ..kernels.distances import row_norms


class Foundation(HonestMajority, PreAggregator):
    """Adds copies of the row furthest from both the coordinate-wise maximum and minimum.

    There are n // 2 by default, and f stays as it is. Needs n > 2f. Attackers who set both extremes
    can have another of their rows chosen, and so outnumber f.
    """

    claims = ("anonymous", "offset_free", "size_free", "unanimous")
    merges_rows = True

    def __init__(self, copies: PositiveCount | None = None) -> None:
        self.copies = copies

    def restate(self, n: int, f: int) -> tuple[int, int]:
        return n + (self.copies or n // 2), f

    def transform(self, updates: Updates, context: Context) -> tuple[Updates, np.ndarray]:
        rows, n = updates.deltas, len(updates)
        highest = reduce_columns(rows, lambda block: block.amax(dim=0))
        least = reduce_columns(rows, lambda block: block.amin(dim=0))
        scores = np.minimum(row_norms(rows, highest), row_norms(rows, least))
        chosen, total = int(scores.argmax()), self.restate(n, context.f)[0]
        context.log["foundation_scores"] = by_client(updates, scores)
        context.log["foundation_copied"] = int(updates.ids[chosen])
        sources = np.append(np.arange(n), np.full(total - n, chosen))
        ids = np.append(updates.ids, updates.ids.max() + 1 + np.arange(total - n))
        return replace(updates.take(sources), ids=ids), np.eye(n)[sources]
