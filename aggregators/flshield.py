"""FLShield.

Kabir, Song, Rashid and Mehnaz, "FLShield: A Validation Based Federated Learning Framework to Defend
Against Poisoning Attacks", IEEE S&P 2024.
"""

import numpy as np
from scipy.spatial.distance import pdist, squareform

from byzlab.config.ranges import BelowOne, PositiveCount
from byzlab.core.updates import Updates
from byzlab.errors import InputError
from byzlab.protocol.judgement import Aggregate, Context

from .base import HonestMajority, ModelRunner, by_client, outlier_verdicts
from .kernels.clusters import largest_cluster, two_means
from .kernels.distances import cosines_from_gram, gram, row_norms
from .kernels.means import clipping_scales, combine, normalised
from .kernels.scores import lowest

_LARGEST_LOSS = 1e12


class FLShield(HonestMajority, ModelRunner):
    """Keeps the half of the rows whose representatives do best on their worst class. Needs n > 2f.

    Row i's representative is (1 - mix) x_i plus mix times the others' mean, weighted by
    max(0, cos_ij) min(1, |x_i| / |x_j|). Every client reports how it changes each class's loss, and
    the larger cluster of 2-means over their reports is believed. A kept row weighs
    min(1, median norm / its norm), and the weights sum to 1.
    """

    claims = ("size_free", "unanimous")
    follows_clients = asks_clients = True

    def __init__(self, mix: BelowOne = 0.75, per_class: PositiveCount = 30) -> None:
        self.mix, self.per_class = mix, per_class

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        rows, norms = updates.deltas, row_norms(updates.deltas)
        validators, gains = self._reports(updates, context, norms)
        kept = np.zeros(len(rows), bool)
        if len(validators):
            squared = squareform(pdist(gains.reshape(len(gains), -1), "sqeuclidean"))
            believed = largest_cluster(two_means(squared))
            scores = gains[believed].mean(axis=0).min(axis=1)
            kept = lowest(-scores, len(rows) - len(rows) // 2)
            context.log["scores"] = by_client(updates, scores)
            context.log["disbelieved"] = validators[~believed].tolist()
        weights = normalised(kept * clipping_scales(norms, float(np.median(norms))))
        return Aggregate(combine(rows, weights), weights, outlier_verdicts(kept))

    def _reports(
        self, updates: Updates, context: Context, norms: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Those who answer, and `[validators, n, classes]` falls in loss; a gap gets the median."""
        if (validate := context.validate) is None:
            raise InputError("FLShield needs clients' samples: pass root_data= with model=")
        (_, start), ids = self.model_of(context), updates.ids.tolist()
        models = combine(updates.deltas, self._mixing(updates, norms)).add_(start)
        asked = [(start, None), *zip(models, ids, strict=True)]
        losses = np.stack([validate(w, ids, self.per_class, author) for w, author in asked], axis=1)
        losses = losses.clip(-_LARGEST_LOSS, _LARGEST_LOSS)
        gains = losses[:, :1] - losses[:, 1:]
        known = ~np.isnan(gains)
        answered, covered = known.any(axis=(1, 2)), known.any(axis=0).all(axis=0)
        gains = gains[answered][:, :, covered]
        if not gains.size:
            return updates.ids[:0], gains
        return updates.ids[answered], np.where(np.isnan(gains), np.nanmedian(gains, axis=0), gains)

    def _mixing(self, updates: Updates, norms: np.ndarray) -> np.ndarray:
        """A row that is like no other represents itself."""
        likeness = cosines_from_gram(gram(updates.deltas)).clip(min=0)
        likeness *= [clipping_scales(norms, own) for own in norms]
        np.fill_diagonal(likeness, 0)
        others = self.mix * np.array([normalised(row) for row in likeness])
        return others + np.diag(1 - others.sum(axis=1))
