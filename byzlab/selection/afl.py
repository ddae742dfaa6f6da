"""Active federated learning.

Goetz, Malik, Bui, Moon, Liu and Kumar, "Active Federated Learning", arXiv:1909.12641.
"""

from collections.abc import Sequence

import numpy as np

from byzlab.config.ranges import BelowOne, NonNegative, Share
from byzlab.protocol.probe import Probe
from byzlab.selection.base import Selector, draw_by_softmax, warn_if_all_take_part


class ActiveSelection(Selector):
    """Leaves out the lowest `drop` share by last loss, and draws by softmax(`factor` x loss).

    A `uniform` share of the cohort, and any places still open, are drawn evenly from everyone not
    yet chosen. A client not yet seen counts as having the highest loss reported.
    """

    def __init__(
        self, drop: BelowOne = 0.75, factor: NonNegative = 0.01, uniform: Share = 0.1
    ) -> None:
        self.drop, self.factor, self.uniform = drop, factor, uniform

    def check(self, available: int, count: int) -> None:
        warn_if_all_take_part(available, count)

    def select(
        self, available: Sequence[int], count: int, probe: Probe, rng: np.random.Generator
    ) -> Sequence[int]:
        ids, known = rng.permutation(available), probe.last_losses(available)
        losses = np.array([known.get(client, np.inf) for client in ids.tolist()])
        kept = np.argsort(-losses, kind="stable")[: len(ids) - int(self.drop * len(ids))]
        kept = kept[~np.isnan(losses[kept])]
        highest = losses[np.isfinite(losses)].max(initial=0.0)
        # Rounded at random, so that a cohort of three still reaches the dropped clients.
        by_loss = count - int(self.uniform * count + rng.random())
        logits = self.factor * np.minimum(losses[kept], highest)
        chosen = draw_by_softmax(ids[kept], logits, by_loss, rng)
        return chosen + rng.permutation(np.setdiff1d(ids, chosen))[: count - len(chosen)].tolist()
