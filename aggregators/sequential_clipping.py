"""Sequential centered clipping.

Özfatura, Özfatura, Küpçü and Gündüz, "Byzantines Can Also Learn From History: Fall of Centered
Clipping in Federated Learning", IEEE Transactions on Information Forensics and Security, 2024.
"""

import numpy as np
from torch import Tensor

from byzlab.config.ranges import Positive, PositiveCount
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context

from .base import Aggregator, HonestMajority, by_client
from .kernels.distances import cosines, row_norms
from .kernels.means import clipping_scales, combine


class SequentialClipping(HonestMajority, Aggregator):
    """Bucket by bucket, v <- v + mean_i (x_i - v) min(1, tau / |x_i - v|). Needs n > 2f.

    v starts from the last round's answer. The rows are sorted by their cosine with it and cut into
    `strata`, and a bucket has one random row of each. The first round starts from zero, with random
    buckets. tau is in the deltas' units: where little is clipped, the last bucket decides.
    """

    claims = ("robust", "size_free")

    def __init__(self, tau: Positive = 1.0, strata: PositiveCount = 3) -> None:
        self.tau, self.strata = tau, strata

    def aggregate(self, updates: Updates, context: Context) -> Tensor:
        rows, distances = updates.deltas, np.zeros(len(updates))
        centre: Tensor = self.state.get("centre", rows.new_zeros(rows.shape[1]))
        for bucket in self._buckets(rows, context.rng):
            members = rows[bucket]
            norms = distances[bucket] = row_norms(members, centre)
            pulls = clipping_scales(norms, self.tau) / len(bucket)
            centre = centre * (1 - pulls.sum()) + combine(members, pulls)
        context.log["scores"] = by_client(updates, distances)
        self.state["centre"] = centre
        return centre

    def _buckets(self, rows: Tensor, rng: np.random.Generator) -> list[np.ndarray]:
        if "centre" not in self.state:
            return np.array_split(rng.permutation(len(rows)), max(1, len(rows) // self.strata))
        order = np.argsort(cosines(rows, self.state["centre"]), kind="stable")
        strata = [rng.permutation(stratum) for stratum in np.array_split(order, self.strata)]
        return [np.array([s[at] for s in strata if at < len(s)]) for at in range(len(strata[0]))]
