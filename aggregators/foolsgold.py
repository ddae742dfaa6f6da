"""FoolsGold.

Fung, Yoon and Beschastnikh, "The Limitations of Federated Learning in Sybil Settings", RAID 2020.
"""

from typing import Literal

import numpy as np

from byzlab.config.ranges import Positive
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, outlier_verdicts
from .kernels.distances import cosines_from_gram, gram
from .kernels.means import weighted_mean
from .support.output_layer import find_output_layer

_ROUNDING = 1e-5  # Histories this close to parallel are copies.


class FoolsGold(Aggregator):
    """A mean that down-weights clients whose long histories resemble another's.

    With cosines s_ij and v_i = max_j s_ij, s_ij is pardoned by min(1, v_i / v_j). Then
    a_i = 1 - max_j s_ij, divided by the largest a, and the weight is
    confidence * (ln(a_i / (1 - a_i)) + 0.5), clipped to [0, 1]. It doesn't use f.

    Cosines are taken over the output layer's weights, or outside a run over all coordinates.
    """

    claims = ("anonymous", "size_free")
    histories = ("long",)
    follows_clients = True

    def __init__(
        self, confidence: Positive = 1.0, features: Literal["output_layer", "all"] = "output_layer"
    ) -> None:
        self.confidence, self.features = confidence, features

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        histories = context.history.long(updates.ids.tolist())[:, self._columns(context)]
        similarity = cosines_from_gram(gram(histories)).clip(min=0)
        np.fill_diagonal(similarity, 0)
        closest = similarity.max(axis=1)
        pardoned = closest[:, None] < closest
        similarity *= np.divide(
            closest[:, None], closest, out=np.ones_like(similarity), where=pardoned
        )
        novelty = 1 - similarity.max(axis=1)
        novelty[novelty < _ROUNDING] = 0
        novelty /= novelty.max() or 1
        with np.errstate(divide="ignore"):
            weights = (self.confidence * (np.log(novelty / (1 - novelty)) + 0.5)).clip(0, 1)
        return Aggregate(weighted_mean(updates.deltas, weights), weights, outlier_verdicts(weights))

    def _columns(self, context: Context) -> slice:
        if self.features == "all":
            return slice(None)
        layer = find_output_layer(context, otherwise="all coordinates are compared")
        return slice(None) if layer is None else layer.weight
