"""FLTrust.

Cao, Fang, Liu and Gong, "FLTrust: Byzantine-robust Federated Learning via Trust Bootstrapping",
NDSS 2021.
"""

import numpy as np

from byzlab.config.ranges import PositiveCount
from byzlab.core.updates import Updates
from byzlab.errors import InputError
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, outlier_verdicts
from .kernels.distances import cosines, row_norms
from .kernels.means import combine, normalised


class FLTrust(Aggregator):
    """sum_i t_i (|g| / |x_i|) x_i / sum_i t_i, with trust t_i = max(0, cos(x_i, g)).

    g is the server's own update, trained on `root_size` samples that the clients give up. If no
    row is trusted the step is zero. It doesn't use f.
    """

    claims = ("anonymous", "robust", "size_free")

    def __init__(self, root_size: PositiveCount = 100) -> None:
        self.root_size = root_size

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        if context.root_delta is None:
            raise InputError(
                "FLTrust needs a root set's update: pass root_delta=, or train_root= under Flower"
            )
        rows, root = updates.deltas, context.root_delta
        alignment = cosines(rows, root)
        trusted = alignment > 0
        trust, scales = np.where(trusted, alignment, 0), np.zeros_like(alignment)
        scales[trusted] = row_norms(root[None])[0] / row_norms(rows)[trusted]
        return Aggregate(combine(rows, normalised(trust) * scales), trust, outlier_verdicts(trust))
