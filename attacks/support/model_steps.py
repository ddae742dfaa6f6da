"""What any client learns from the models that it is sent."""

from torch import Tensor

from ..base import Attack


class WatchesSteps(Attack):
    """Keeps the global model's last step."""

    def observe_model(self, round_number: int, weights: Tensor) -> None:
        if round_number != self.state.get("round"):
            before = self.state.get("weights", weights)
            self.state.update(round=round_number, weights=weights, step=weights - before)

    @property
    def last_step(self) -> Tensor:
        """`[d]`: zeros until two models have been seen."""
        step: Tensor = self.state["step"]
        return step
