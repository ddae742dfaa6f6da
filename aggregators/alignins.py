"""AlignIns.

Xu, Zhang and Hu, "Detecting Backdoor Attacks in Federated Learning via Direction Alignment
Inspection", CVPR 2025.
"""

import numpy as np
from torch import Tensor

from byzlab.config.ranges import Positive, PositiveShare
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, by_client, outlier_verdicts
from .kernels.distances import cosines, row_norms
from .kernels.magnitudes import ranked_magnitudes
from .kernels.means import clipping_scales, combine, normalised
from .kernels.order import sign_sums
from .kernels.scores import lower_median, median_z_scores
from .mean import Weighting, mean_weights


class AlignIns(Aggregator):
    """The clipped mean of the rows whose direction is usual in two ways. It doesn't use f.

    TDA is a row's cosine with the global weights. MPSA is how often its `top` largest entries have
    the majority's sign. Both must be within their radius, in deviations, of the median. The bound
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
    majority, agreeing = sign_sums(rows).sign().to(rows), []
    for row, (least, below) in zip(
        rows, ranked_magnitudes(rows, rows.shape[1] - count), strict=True
    ):
        agrees, sizes = row.sign().eq_(majority).float(), row.abs()
        if below < least:
            agreeing.append(float(sizes.ge_(least).float() @ agrees))
        else:
            above, tied = sizes > least, sizes == least
            agreeing.append(
                float(agrees[above].sum() + (count - above.sum()) * agrees[tied].mean())
            )
    return np.array(agreeing) / count
