"""PoisonedFL.

Xie, Fang and Gong, "Model Poisoning Attacks to Federated Learning via Multi-Round Consistency",
CVPR 2025.
"""

from statistics import NormalDist

import torch
from torch import Tensor

from byzlab.config.ranges import NonNegative, Positive, PositiveCount, PositiveShare

from .base import View
from .support.model_steps import WatchesSteps


def chance_agreements(size: int) -> int:
    """The 99% quantile of the number of heads in this many tosses."""
    return round(NormalDist(size / 2, size**0.5 / 2).inv_cdf(0.99))


class PoisonedFl(WatchesSteps):
    """Pushes each coordinate the same random way in every round, knowing only the global models.

    With h the last global step and m its own last row, the sizes are v = |h - m |h| / |m||, and
    the row has the length `scale` * |h|. If, over `window` rounds, the model has followed its
    signs no more than chance would, `scale` is multiplied by `decay`, but never to below `floor`.
    """

    trains = False

    def __init__(
        self,
        scale: Positive = 8.0,
        window: PositiveCount = 50,
        decay: PositiveShare = 0.7,
        floor: NonNegative = 0.5,
    ) -> None:
        self.scale, self.window, self.decay, self.floor = scale, window, decay, floor

    def craft(self, view: View) -> Tensor:
        state = self.state
        if "signs" not in state:
            signs = view.keys.rng("signs").choice([-1.0, 1.0], len(view.weights))
            state.update(signs=view.weights.new_tensor(signs), row=view.zeros(), scale=self.scale)
            state.update(window_start=view.round, window_weights=view.weights)
        if state.get("crafted") != view.round:  # Every client works out the same row.
            self._review_scale(view)
            state.update(crafted=view.round, row=self._next_row())
        view.log["scale"] = state["scale"]
        row: Tensor = state["row"]
        return row

    def _next_row(self) -> Tensor:
        step, last = self.last_step.double(), self.state["row"].double()
        length = float(step.norm())
        sizes = (step - last * (length / (float(last.norm()) or 1.0))).abs()
        sizes *= self.state["scale"] * length / (float(sizes.norm()) or 1.0)
        signs: Tensor = self.state["signs"]
        return sizes.to(signs) * signs

    def _review_scale(self, view: View) -> None:
        state = self.state
        if view.round - state["window_start"] < self.window:
            return
        moved = view.weights - state["window_weights"]
        moved = torch.where(moved == 0, view.weights, moved)  # so that it agrees half the time
        agreements = int((moved.sign() == state["signs"]).sum())
        if agreements < chance_agreements(len(moved)) and state["scale"] * self.decay >= self.floor:
            state["scale"] *= self.decay
        state.update(window_start=view.round, window_weights=view.weights)
