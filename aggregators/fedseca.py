"""FedSECA.

Benjamin, Asokan, Yaqub and Nandakumar, "FedSECA: Sign Election and Coordinate-wise Aggregation of
Gradients for Byzantine Tolerant Federated Learning", CVPR Workshops 2025.
"""

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import BelowOne
from byzlab.core.matrices import column_blocks
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, HonestMajority, by_client
from .kernels.distances import row_norms, stack_by_block
from .kernels.magnitudes import ranked_magnitudes
from .kernels.means import clipping_scales, scale_rows
from .kernels.order import mean_of_ranks
from .kernels.scores import lower_median


class FedSECA(HonestMajority, Aggregator):
    """Each coordinate's mean over the bounded, sparse entries of its elected sign. Needs n > 2f.

    Row i has max(0, mean_j sign <sign x_i, sign x_j>) votes. Rows are clipped to the median norm,
    entries are clamped to their coordinate's median magnitude, and a row keeps those that were
    above its `sparsity` quantile. Medians are the lower ones. The weights count the entries used.

    `released` does as the authors' code: it clamps the unclipped rows, keeps entries at the
    quantile too, and lets only kept entries vote.
    """

    claims = ("anonymous", "robust", "size_free")

    def __init__(
        self, sparsity: BelowOne = 0.9, momentum: BelowOne = 0.0, released: bool = False
    ) -> None:
        self.sparsity, self.momentum, self.released = sparsity, momentum, released

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        rows, norms, middle = updates.deltas, row_norms(updates.deltas), (len(updates) - 1) // 2
        votes = _votes(rows)
        context.log["concordance"] = by_client(updates, votes / len(rows))
        sizes = scale_rows(rows, clipping_scales(norms, lower_median(norms))).abs_()
        bounds, cuts = mean_of_ranks(sizes, range(middle, middle + 1)), self._cuts(rows)
        delta = rows.new_empty(rows.shape[1])

        def fill(block: slice) -> Tensor:
            signs, raw = rows[:, block].sign(), rows[:, block].abs()
            bounded = torch.minimum(raw if self.released else sizes[:, block], bounds[block])
            bounded.mul_(raw.ge_(cuts) if self.released else raw.gt_(cuts))
            voting = signs * bounded.sign() if self.released else signs
            elected = (votes @ voting.float()).sign_().to(rows)
            bounded.mul_(signs.mul_(elected).clamp_(min=0))
            total, used = bounded.sum(dim=0), bounded.sign_()
            delta[block] = elected * total / used.sum(dim=0).clamp_(min=1)
            return used.sum(dim=1, dtype=torch.float32)

        entries = stack_by_block(rows, fill).sum(dim=0).cpu().numpy()
        if self.momentum:
            last = self.state.get("last", torch.zeros_like(delta))
            delta = self.state["last"] = delta.lerp(last, self.momentum)
        return Aggregate(delta, entries)

    def _cuts(self, rows: Tensor) -> Tensor:
        """`[n, 1]`: the magnitude next to the quantile, on the side that makes the same cut."""
        position = round(self.sparsity * (rows.shape[1] - 1), 9)
        rank = int(np.ceil(position) if self.released else position)
        return ranked_magnitudes(rows, rank)


def _votes(rows: Tensor) -> Tensor:
    """n times each row's concordance ratio: whole numbers, so that a drawn election is exact."""
    agreement = rows.new_zeros(len(rows), len(rows), dtype=torch.float64)
    for block in column_blocks(rows):
        signs = rows[:, block].sign().float()
        agreement += signs @ signs.T
    return agreement.sign().sum(dim=1).clamp(min=0).float()
