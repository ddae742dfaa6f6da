"""Attacks that send the receiver its own model, moved along one direction."""

from abc import ABC, abstractmethod

from torch import Tensor

from ..adaptive import ScaleSearch
from ..base import Sees, View


class PushesReceiver(ScaleSearch, ABC):
    """Without a scale, it rehearses on each receiver's rule to find the most harmful one."""

    needs_graph = True

    def __init__(self, scale: float | None) -> None:
        super().__init__()
        self.scale = scale
        self.sees = Sees.DEFENCE if scale is None else Sees.ALL_UPDATES

    @abstractmethod
    def direction(self, view: View, own: Tensor) -> Tensor: ...

    def craft(self, view: View) -> Tensor:
        own = view.honest_row(view.honest_ids.index(view.receiver))
        direction, scale = self.direction(view, own), self.scale
        if scale is None:
            mean = view.honest_moments()[0]
            scale = self._best_scale(view, mean, lambda by: own + by * direction, (1,))
            view.log["scale"] = scale
        return own.add(direction, alpha=scale)
