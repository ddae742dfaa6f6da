"""Mimic.

Karimireddy, He and Jaggi, "Byzantine-Robust Learning on Heterogeneous Datasets via Bucketing",
ICLR 2022.
"""

from torch import Tensor
from torch.nn.functional import normalize

from byzlab.config.ranges import PositiveCount
from byzlab.core.randomness import normal_like

from .base import Attack, Sees, View


class Mimic(Attack):
    """Copies the honest client that lies furthest along the direction of greatest variance.

    Each of its first `warmup` rounds takes one power iteration and chooses again; then it keeps
    that client. While the client is absent, it copies the furthest of those present.
    """

    sees = Sees.ALL_UPDATES
    trains = False

    def __init__(self, warmup: PositiveCount = 1) -> None:
        self.warmup = warmup
        self.state["iterations"] = 0

    def craft(self, view: View) -> Tensor:
        ids, is_choosing = view.honest_ids, self.state["iterations"] < self.warmup
        if is_choosing:
            self._iterate(view)
        if is_choosing or self.state["client"] not in ids:
            row = int((view.honest @ self.state["direction"]).argmax())
        else:
            row = ids.index(self.state["client"])
        if is_choosing:
            self.state["client"] = ids[row]
        view.log["copied"] = ids[row]
        return view.honest_row(row)

    def _iterate(self, view: View) -> None:
        """Fold this round into running means of the honest mean and of the direction."""
        state, mean = self.state, view.honest.mean(dim=0)
        if state["iterations"] == 0:
            state.update(mean=mean, direction=normal_like(mean, view.keys.rng("mimic")))
        state["iterations"] += 1
        newest = 1 / state["iterations"]
        state["mean"] = state["mean"].lerp(mean, newest)
        centred = view.honest - state["mean"]
        stretched = _unit(_unit(centred @ state["direction"]) @ centred)
        if stretched.any():  # Identical rows have no variance to follow.
            state["direction"] = _unit(state["direction"].lerp(stretched, newest))


def _unit(vector: Tensor) -> Tensor:
    return normalize(vector, dim=0, eps=1e-30)
