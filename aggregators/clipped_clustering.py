"""Clipped clustering.

Li, Ngai and Voigt, "An Experimental Study of Byzantine-Robust Aggregation Schemes in Federated
Learning", IEEE Transactions on Big Data, 2023.
"""

import numpy as np

from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, HonestMajority, outlier_verdicts
from .kernels.clusters import largest_cluster
from .kernels.distances import cosines_from_gram, gram, row_norms
from .kernels.means import clipping_scales, combine, normalised


class ClippedClustering(HonestMajority, Aggregator):
    """The mean of the larger of two clusters, by average linkage on cosine distance.

    Rows are clipped to the median of all the norms seen so far, in any round. Needs n > 2f.
    """

    claims = ("anonymous", "robust", "size_free")

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        from sklearn.cluster import AgglomerativeClustering

        rows, norms = updates.deltas, row_norms(updates.deltas)
        self.state["norms"] = np.concatenate([self.state.get("norms", []), norms])
        scales = clipping_scales(norms, float(np.median(self.state["norms"])))
        kept = np.ones(len(rows), bool)
        if len(rows) > 2:
            clustering = AgglomerativeClustering(2, metric="precomputed", linkage="average")
            kept = largest_cluster(clustering.fit_predict(1 - cosines_from_gram(gram(rows))))
        return Aggregate(combine(rows, normalised(kept) * scales), kept, outlier_verdicts(kept))
