"""Attacks that send the receiver its own model, moved along one direction."""

from abc import ABC, abstractmethod
from functools import partial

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
    def pushed(self, view: View, scale: float) -> Tensor: ...

    def craft(self, view: View) -> Tensor:
        if (scale := self.scale) is None:
            mean, row_at = view.honest_moments()[0], partial(self.pushed, view)
            scale = view.log["scale"] = self._best_scale(view, mean, row_at, (1,))
        return self.pushed(view, scale)
