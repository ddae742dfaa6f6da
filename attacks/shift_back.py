"""Waiting for a sampled majority.

Malinovsky, Richtárik, Horváth and Gorbunov, "Byzantine Robustness and Partial Participation Can Be
Achieved at Once: Just Clip Gradient Differences", NeurIPS 2024.
"""

from torch import Tensor

from .base import Attack, Sees, View


class ShiftBack(Attack):
    """Behaves until attackers are most of a cohort, and then steps back to the initial model."""

    sees = Sees.COLLUDERS

    def observe_model(self, round_number: int, weights: Tensor) -> None:
        if "initial" not in self.state:
            self.state["initial"] = weights.clone()

    def craft(self, view: View) -> Tensor | None:
        view.log["has_majority"] = has_majority = 2 * len(view.ids) > view.n
        return self.state["initial"] - view.weights if has_majority else None
