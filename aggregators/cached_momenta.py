"""Delayed momentum aggregation (DeMoA), for cohorts in which attackers may hold the majority.

Otsuka, Takezawa and Yamada, "Delayed Momentum Aggregation: Communication-efficient
Byzantine-robust Federated Learning with Partial Participation", ICML 2026.
"""

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import PositiveShare
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .support.wrapping import Base, Wrapper, answer_of


class CachedMomenta(Wrapper):
    """The base gets every client's m_i <- (1 - alpha p) m_i + alpha x_i, with x_i = 0 if absent.

    p is the share of the clients that replied in this round. The attackers are then never more
    than their share of all the clients. Pre-aggregators come between the momenta and the base.
    """

    claims = ("anonymous", "robust", "size_free")
    sees_everyone = True

    def __init__(self, base: Base = "median", alpha: PositiveShare = 0.5) -> None:
        super().__init__(base)
        self.alpha = alpha

    def prepare_rows(self, updates: Updates, context: Context) -> Tensor:
        kept, rows, ids = self.state.setdefault("momenta", {}), updates.deltas, updates.ids.tolist()
        zeros, is_fresh = rows.new_zeros(rows.shape[1]), updates.staleness == 0
        momenta = torch.stack([kept.get(client, zeros) for client in ids])
        momenta *= 1 - self.alpha * float(np.mean(is_fresh))
        # Huge finite rows saturate; an infinity would stay for ever.
        momenta = (momenta + rows * rows.new_tensor(self.alpha * is_fresh)[:, None]).nan_to_num()
        kept.update(zip(ids, momenta.detach(), strict=True))
        return momenta

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        return answer_of(self.base, updates, context)
