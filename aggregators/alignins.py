"""AlignIns.

Xu, Zhang and Hu, "Detecting Backdoor Attacks in Federated Learning via Direction Alignment
Inspection", CVPR 2025.
"""

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import Positive, PositiveShare
from byzlab.core.matrices import column_blocks
from byzlab.core.threads import parallel_map
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, by_client, outlier_verdicts
from .kernels.distances import cosines, row_norms
from .kernels.magnitudes import ranked_magnitudes
from .kernels.means import clipping_scales, combine, normalised
from .kernels.scores import lower_median, median_z_scores
from .mean import Weighting, mean_weights


class AlignIns(Aggregator):
    """The clipped mean of the rows that pass a cosine test and a sign test. It doesn't use f.

    TDA is a row's cosine with the global weights. MPSA is how often its `top` largest entries have
    the majority's sign. Both must be within their radius (a z-score) of the median. The bound
    is the kept rows' lower median norm. If none is kept the step is zero.
    """

    claims = ("anonymous", "size_free", "unanimous")

    def __init__(
        self,
        top: PositiveShare = 0.3,
        cosine_radius: Positive = 1.0,
        sign_radius: Positive = 1.0,
        weighting: Weighting = "uniform",
    ) -> None:
        self.top, self.cosine_radius, self.sign_radius = top, cosine_radius, sign_radius
        self.weighting = weighting

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        rows, norms = updates.deltas, row_norms(updates.deltas)
        tda = np.zeros(len(rows)) if context.weights is None else cosines(rows, context.weights)
        mpsa = _sign_agreement(rows, max(1, int(rows.shape[1] * self.top)))
        context.log.update(tda=by_client(updates, tda), mpsa=by_client(updates, mpsa))
        kept = median_z_scores(tda) < self.cosine_radius
        kept &= median_z_scores(mpsa) < self.sign_radius
        weights = mean_weights(updates, context, self.weighting) * kept
        scales = clipping_scales(norms, lower_median(norms[kept]) if kept.any() else 0)
        delta = combine(rows, normalised(weights) * scales)
        return Aggregate(delta, weights, outlier_verdicts(kept))


def _sign_agreement(rows: Tensor, count: int) -> np.ndarray:
    """Entries that tie for the last places share them."""
    least = ranked_magnitudes(rows, rows.shape[1] - count)
    blocks = column_blocks(rows)
    counts = rows.new_zeros(len(blocks), 4, len(rows), dtype=torch.float32)

    def fill(at: int) -> None:
        signs, sizes = rows[:, blocks[at]].sign().float(), rows[:, blocks[at]].abs()
        agrees = signs.eq_(signs.sum(dim=0).sign_())
        above, tied = sizes.clone().gt_(least).float(), sizes.eq_(least).float()
        for own, marks in zip(counts[at].view(2, 2, -1), (above, tied), strict=True):
            own[0] = marks.sum(dim=1)
            own[1] = marks.mul_(agrees).sum(dim=1)

    parallel_map(fill, range(len(blocks)), rows.device)
    above, above_agreeing, tied, tied_agreeing = counts.double().sum(dim=0).cpu().numpy()
    return (above_agreeing + (count - above) * tied_agreeing / tied) / count
